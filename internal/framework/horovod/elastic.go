package horovod

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	pickle "github.com/kisielk/og-rek"
)

// Worker is where an elastic rank listens for notices, on this host.
type Worker struct {
	port int64
	key  []byte
}

var errRegistration = errors.New("not a registration: want ({interface: [(address, port)]}, key)")

// parseRegistration reads the pickle as data. The decoder builds values and can call nothing.
func parseRegistration(body []byte) (Worker, error) {
	value, err := pickle.NewDecoder(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(body))).Decode()
	pair, _ := value.(pickle.Tuple)
	if err != nil || len(pair) != 2 {
		return Worker{}, errRegistration
	}
	interfaces, _ := pair[0].(map[any]any)
	key, _ := pair[1].(pickle.Bytes)
	for _, list := range interfaces {
		addresses, _ := list.([]any)
		for _, address := range addresses {
			if hostPort, _ := address.(pickle.Tuple); len(hostPort) == 2 && key != "" {
				if port, ok := hostPort[1].(int64); ok {
					return Worker{port: port, key: []byte(key)}, nil // one listener serves every address
				}
			}
		}
	}
	return Worker{}, errRegistration
}

// Notify tells the worker that the hosts have changed. It ignores a serial that is not above the last.
func (w Worker) Notify(serial int64) error {
	// "Both added and removed" makes survivors sync their state, which is right whatever the next plan is.
	const addedAndRemoved = 3
	var body bytes.Buffer
	request := pickle.Call{
		Callable: pickle.Class{Module: "horovod.runner.elastic.worker", Name: "HostsUpdatedRequest"},
		Args:     pickle.Tuple{serial, addedAndRemoved},
	}
	if err := pickle.NewEncoder(&body).Encode(request); err != nil {
		return err
	}
	signature := hmac.New(sha256.New, w.key)
	signature.Write(body.Bytes())

	const timeout = 10 * time.Second
	conn, err := net.DialTimeout("tcp4", fmt.Sprintf("127.0.0.1:%d", w.port), timeout)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write(slices.Concat(signature.Sum(nil), binary.NativeEndian.AppendUint32(nil, uint32(body.Len())), body.Bytes())); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn) // the worker prints a traceback if its acknowledgement has no reader
	return err
}
