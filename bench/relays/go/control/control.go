// Package control is what every Go relay shares with the bench.
package control

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"syscall"
	"time"
)

// Job says what to relay. With no PerMessage, an event is one record and goes on unread.
type Job struct {
	ConnectionString, Input, Output, CA            string
	SinceMs                                        int64
	LingerMs, PerMessage, MaxBatchSize, FetchBytes int
	Kafka                                          struct {
		Brokers []string
		Group   string
	}
}

// By default Go collects whenever its small heap has doubled. This lets it take about as much memory as rxhub does, and
// saves up to a fifth of its CPU. GOGC=100 brings the default back.
func init() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}

// ReadJob finds the job in the environment.
func ReadJob() (job Job) {
	Check(json.Unmarshal([]byte(os.Getenv("BENCH_JOB")), &job))
	return job
}

// Linger is how long a relay may wait to fill a batch.
func (job Job) Linger() time.Duration {
	return time.Duration(job.LingerMs) * time.Millisecond
}

// TLS trusts the job's authority. It is nil if there is none.
func (job Job) TLS() *tls.Config {
	if job.CA == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(job.CA))
	// The SDK would take the port for a part of the name.
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

// Serve answers the bench with the CPU time in microseconds, until it goes away.
func Serve() {
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		var usage syscall.Rusage
		Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		fmt.Println((usage.Utime.Nano() + usage.Stime.Nano()) / 1000)
	}
}

// Check ends the relay. No fault is injected, so any error means that the run is not the one intended.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is Check for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}
