//go:build cluster

package lab

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// This file stands in for `kubectl exec` and the kubelet behind it. The two talk over the cluster's
// network, so a cut cable reaches them. As with the real pair, the command gets the pod's environment
// and no signal, has stdin only with -i, and outlives kubectl, which exits 0 if its connection breaks.

const kubeletPort = "10250"

// An execRequest opens a connection. The rest of what kubectl sends is stdin.
type execRequest struct {
	Argv  []string
	Stdin bool
}

// An execReply is output, or, last of all, the exit status.
type execReply struct {
	Stdout, Stderr []byte
	Status         int
}

func standInKubectl(args []string, stdin io.Reader) int {
	fail := func(format string, values ...any) int {
		fmt.Fprintf(os.Stderr, format+"\n", values...)
		return 1
	}
	if len(args) == 3 && args[0] == "cp" {
		file, err := os.Open(args[1])
		if err != nil {
			return fail("error: %v", err)
		}
		pod, path, _ := strings.Cut(args[2], ":")
		return standInKubectl([]string{"exec", pod, "-i", "--", "sh", "-c", `cat >"$0"`, path}, file)
	}
	dashes := slices.Index(args, "--")
	if dashes < 2 || args[0] != "exec" {
		return fail("error: this kubectl knows only `exec POD [-i] -- COMMAND` and `cp FILE POD:PATH`")
	}
	address, err := os.ReadFile(podAddresses + args[1])
	if err != nil {
		return fail("Error from server (NotFound): pods %q not found", args[1])
	}
	conn, err := net.Dial("tcp", net.JoinHostPort(string(address), kubeletPort))
	if err != nil {
		return fail("Error from server: error dialing backend: %v", err)
	}
	request := execRequest{Argv: args[dashes+1:], Stdin: slices.Contains(args[:dashes], "-i")}
	if err := gob.NewEncoder(conn).Encode(request); err != nil {
		return fail("error: %v", err)
	}
	if request.Stdin {
		go func() {
			_, _ = io.Copy(conn, struct{ io.Reader }{stdin}) // the wrapper keeps splice from locking the pipe
			_ = conn.(*net.TCPConn).CloseWrite()
		}()
	}
	for replies := gob.NewDecoder(conn); ; {
		var reply execReply
		if replies.Decode(&reply) != nil {
			return 0
		}
		_, _ = os.Stdout.Write(reply.Stdout)
		_, _ = os.Stderr.Write(reply.Stderr)
		if reply.Status != 0 {
			fmt.Fprintln(os.Stderr, "command terminated with exit code", reply.Status)
			return reply.Status
		}
	}
}

func (h *Host) serveExec() {
	h.c.t.Helper()
	var listener net.Listener
	h.Do(func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(h.Address, kubeletPort))
		return err
	})
	h.c.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go h.exec(conn)
		}
	}()
}

func (h *Host) exec(conn net.Conn) {
	defer func() {
		// Closing with input unread would reset the connection, and lose the last replies.
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}()
	input := bufio.NewReader(conn)
	var request execRequest
	if gob.NewDecoder(input).Decode(&request) != nil {
		return
	}
	var mu sync.Mutex
	replies := gob.NewEncoder(conn)
	send := func(reply execReply) {
		mu.Lock()
		defer mu.Unlock()
		_ = replies.Encode(reply) // the command's writes succeed even when kubectl is gone
	}

	cmd := h.Command(request.Argv...).Under(h.execUnder...).Cmd
	cmd.Dir, cmd.WaitDelay = Home, 0
	cmd.Stdout = writerFunc(func(data []byte) { send(execReply{Stdout: data}) })
	cmd.Stderr = writerFunc(func(data []byte) { send(execReply{Stderr: data}) })
	if request.Stdin {
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(stdin, struct{ io.Reader }{input})
			_ = stdin.Close()
		}()
	}
	if err := h.ns.enter(cmd.Start); err != nil {
		send(execReply{Stderr: fmt.Appendln(nil, "error: Internal error occurred:", err), Status: 1})
		return
	}
	_ = cmd.Wait()
	send(execReply{Status: shellStatus(cmd.ProcessState)})
}

type writerFunc func([]byte)

func (write writerFunc) Write(data []byte) (int, error) {
	write(data)
	return len(data), nil
}

func shellStatus(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
