package sshtest

import (
	"cmp"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"
)

func (s *Server) session(offer ssh.NewChannel, user string) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	for request := range requests {
		var payload struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isExec, nil)
		if isExec {
			go s.run(channel, user, payload.Command)
		}
	}
}

func (s *Server) run(channel ssh.Channel, user, command string) {
	defer func() { _ = channel.Close() }()
	cmd := exec.Command(cmp.Or(s.options.Shell, "/bin/sh"), "-c", command)
	cmd.Dir = s.options.Home
	cmd.Env = append([]string{"HOME=" + s.options.Home, "USER=" + user, "PATH=" + os.Getenv("PATH")}, s.options.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, _ := cmd.StdinPipe() // Start fails too when there are no descriptors left
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		_, _ = io.WriteString(channel.Stderr(), err.Error()+"\n")
		return
	}
	go relay(stdin, channel, stdin)
	var output sync.WaitGroup
	output.Go(func() { relay(channel, stdout, stdout) })
	output.Go(func() { relay(channel.Stderr(), stderr, stderr) })
	output.Wait()
	_ = cmd.Wait() // the status is in ProcessState
	_ = channel.CloseWrite()
	if status := cmd.ProcessState.ExitCode(); status >= 0 {
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	}
}

func relay(to io.Writer, from io.Reader, thenClose io.Closer) {
	_, _ = io.Copy(to, from)
	_ = thenClose.Close()
}

// forward serves as a jump host, to loopback addresses only.
func forward(offer ssh.NewChannel) {
	var target struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(offer.ExtraData(), &target) != nil || !net.ParseIP(target.Host).IsLoopback() {
		_ = offer.Reject(ssh.Prohibited, "not a loopback address")
		return
	}
	conn, err := net.Dial("tcp", net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))))
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	channel, requests, err := offer.Accept()
	if err != nil {
		_ = conn.Close()
		return
	}
	go ssh.DiscardRequests(requests)
	go relay(conn, channel, conn)
	relay(channel, conn, channel)
}
