//go:build cluster

package lab

import (
	"fmt"
	"strings"
)

// Etcd is an etcd cluster of three members, each on a machine of its own.
type Etcd struct {
	Members   []*Host // "etcd1" to "etcd3"; Cut and PowerOff work on them
	Endpoints string  // ADDRESS:2379 of each, joined by commas
}

// StartEtcd starts etcd and waits until it serves. The flags go to every member;
// with --cert-file among them, clients must use TLS.
func (c *Cluster) StartEtcd(flags ...string) *Etcd {
	c.t.Helper()
	etcd := new(Etcd)
	var peers, endpoints []string
	for i := 1; i <= 3; i++ {
		h := c.newHost(fmt.Sprintf("etcd%d", i), 250*256+i)
		etcd.Members = append(etcd.Members, h)
		peers = append(peers, h.Name+"=http://"+h.Address+":2380")
		endpoints = append(endpoints, h.Address+":2379")
	}
	etcd.Endpoints = strings.Join(endpoints, ",")

	scheme := "http://"
	if strings.Contains(strings.Join(flags, " "), "--cert-file") {
		scheme = "https://"
	}
	var servers []*Process
	for i, h := range etcd.Members {
		servers = append(servers, h.Serve(append([]string{"etcd", "--name", h.Name, "--data-dir", "/run/etcd",
			"--initial-cluster", strings.Join(peers, ","),
			"--listen-peer-urls", "http://" + h.Address + ":2380",
			"--initial-advertise-peer-urls", "http://" + h.Address + ":2380",
			"--listen-client-urls", scheme + endpoints[i],
			"--advertise-client-urls", scheme + endpoints[i],
		}, flags...)...))
	}
	for _, server := range servers {
		server.AwaitStderr("ready to serve client requests", 1)
	}
	return etcd
}
