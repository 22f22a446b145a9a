package orders

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// broker is an amphour process that lasts as long as one test.
type broker struct {
	Kafka string // for bootstrap.servers
	HTTP  string
	t     *testing.T
}

// startBroker runs the amphour on the PATH, with these further flags, and waits until it serves.
func startBroker(t *testing.T, flags ...string) *broker {
	t.Helper()
	readyFile := filepath.Join(t.TempDir(), "ready.json")
	usual := []string{"serve", "--ephemeral", "--exit-with-parent", "--listen=127.0.0.1:0"}
	cmd := exec.Command("amphour", append(append(usual, "--ready-file="+readyFile), flags...)...)
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		cmd.Process.Signal(os.Interrupt) // Unlike Kill, this lets it remove its directory.
		<-exited
	})

	for deadline := time.After(time.Minute); ; {
		if ready, err := os.ReadFile(readyFile); err == nil {
			b := &broker{t: t}
			if err := json.Unmarshal(ready, b); err != nil {
				t.Fatal(err)
			}
			return b
		}
		select {
		case <-exited:
			t.Fatalf("amphour could not start: %v", cmd.ProcessState)
		case <-deadline:
			t.Fatal("amphour was not ready after a minute")
		case <-time.After(time.Millisecond):
		}
	}
}

// post sends JSON to a route under /_test/.
func (b *broker) post(route, body string) {
	b.t.Helper()
	b.read(http.Post("http://"+b.HTTP+"/_test/"+route, "application/json", strings.NewReader(body)))
}

// get decodes the reply of a route under /_test/.
func (b *broker) get(route string, into any) {
	b.t.Helper()
	if err := json.Unmarshal(b.read(http.Get("http://"+b.HTTP+"/_test/"+route)), into); err != nil {
		b.t.Fatal(err)
	}
}

// delete clears "faults" or "requests".
func (b *broker) delete(route string) {
	b.t.Helper()
	request, err := http.NewRequest(http.MethodDelete, "http://"+b.HTTP+"/_test/"+route, nil)
	if err != nil {
		b.t.Fatal(err)
	}
	b.read(http.DefaultClient.Do(request))
}

func (b *broker) read(response *http.Response, err error) []byte {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	if response.StatusCode >= 400 {
		b.t.Fatalf("%s: %s", response.Status, body)
	}
	return body
}
