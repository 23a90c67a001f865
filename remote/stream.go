package remote

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// lastWordsWait is how long Err waits for the stderr and the status of a command that is ending.
const lastWordsWait = time.Second

// Stream is the stdin and the stdout of a running command.
type Stream struct {
	stdin  io.Writer
	stdout io.Reader
	close  func()       // idempotent
	why    func() error // idempotent
}

// Read reads the command's stdout.
func (s *Stream) Read(p []byte) (int, error) { return s.stdout.Read(p) }

// Write writes to the command's stdin.
func (s *Stream) Write(p []byte) (int, error) { return s.stdin.Write(p) }

// Close drops the connection and unblocks Read and Write. It never blocks. A client program such as
// kubectl is ended; the command itself gets no signal, and sees only the end of its stdin.
func (s *Stream) Close() error {
	s.close()
	return nil
}

// Err says why the stream ended, in the words of the command or the client. It is for after Read
// has failed or after Close, closes the stream, and is never nil.
func (s *Stream) Err() error { return s.why() }

// lastWords keeps the end of a command's stderr.
type lastWords struct {
	ended chan struct{}
	mu    sync.Mutex
	lines []string
}

func listen(stderr io.Reader) *lastWords {
	const maxLines, maxLineLength = 20, 512
	w := &lastWords{ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		reader := bufio.NewReaderSize(stderr, maxLineLength)
		for continued := false; ; {
			piece, more, err := reader.ReadLine()
			if err != nil {
				return
			}
			if line := strings.TrimSpace(string(piece)); !continued && !isNoise(line) {
				w.mu.Lock()
				w.lines = append(w.lines[max(len(w.lines)+1-maxLines, 0):], line)
				w.mu.Unlock()
			}
			continued = more
		}
	}()
	return w
}

// isNoise knows kubexec.sh's trace, and what clients say when all is well.
func isNoise(line string) bool {
	prefixes := []string{"+", "@@@", "Warning: Permanently added", "Defaulted container", "Defaulting container"}
	return line == "" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
}

func (w *lastWords) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.lines, "\n")
}

// waitBriefly reports whether done was closed in time.
func waitBriefly(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(lastWordsWait):
		return false
	}
}
