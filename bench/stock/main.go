// A load generator on stock clients. Each input line, "COUNT RATE", is one run. Its answer is a
// line of JSON, the sampled latencies in seconds, once every message is confirmed and received.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	mode        = flag.String("mode", "", "kafka, kafka-read, amqp or mqtt")
	address     = flag.String("address", "", "host:port, or an AMQP URL")
	name        = flag.String("name", "", "the topic or queue")
	size        = flag.Int("size", 100, "bytes in a body, 8 at least")
	partitions  = flag.Int("partitions", 3, "of the Kafka topic")
	durable     = flag.Bool("durable", false, "flush.messages=1, a confirmed quorum queue, or QoS 1")
	compression = flag.String("compression", "none", "of Kafka batches: none, lz4 or zstd")
	batched     = flag.Bool("batched", true, "if false, each Kafka request has one record")
	devices     = flag.Int("devices", 1, "MQTT publishers, which take turns")
	authority   = flag.String("authority", "", "use TLS, and trust the certificate in this file")
	patience    = flag.Duration("patience", time.Minute, "the longest that a run may take")
)

const (
	samplesPerRun = 5000
	bodyBytes     = 2 << 20 // of different bodies: more than a batch holds
)

var (
	start  = time.Now()
	bodies [][]byte
)

// A tally counts messages out and back, and keeps the publisher within a window of both.
type tally struct {
	unreceived, unconfirmed chan struct{} // nil where nothing is published or confirmed
	received                atomic.Int64
	mutex                   sync.Mutex
	latencies               []float64
}

func (t *tally) confirm() { <-t.unconfirmed }

func (t *tally) receive(body []byte) {
	if len(body) != *size {
		log.Fatalf("a body has %d bytes", len(body))
	}
	if t.unreceived != nil {
		if sent := time.Duration(binary.BigEndian.Uint64(body)); sent != 0 {
			t.mutex.Lock()
			t.latencies = append(t.latencies, (time.Since(start) - sent).Seconds())
			t.mutex.Unlock()
		}
		<-t.unreceived
	}
	t.received.Add(1)
}

func (t *tally) send(publish func([]byte), count int64, rate float64) {
	began := time.Now()
	for i := range count {
		body := bodies[i%int64(len(bodies))]
		if rate > 0 {
			time.Sleep(time.Duration(float64(i)/rate*float64(time.Second)) - time.Since(began))
			if i%(1+count/samplesPerRun) == 0 {
				body = slices.Clone(body)
				binary.BigEndian.PutUint64(body, uint64(time.Since(start)))
			}
		}
		t.unreceived <- struct{}{}
		if t.unconfirmed != nil {
			t.unconfirmed <- struct{}{}
		}
		publish(body)
	}
}

// Bodies are lines of JSON with random values, which compress about as logs do. The first eight
// bytes are zero, or the time of sending.
func makeBodies() [][]byte {
	random, made := rand.New(rand.NewPCG(1, 2)), make([][]byte, 1 + bodyBytes / *size)
	for i := range made {
		body := make([]byte, 8)
		for len(body) < *size {
			line := `{"device":"sensor-%d","event":"reading","value":%d,"unit":"kPa"}` + "\n"
			body = fmt.Appendf(body, line, random.IntN(10_000), random.Uint32())
		}
		made[i] = body[:*size]
	}
	return made
}

func tlsConfig() *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(must(os.ReadFile(*authority)))
	return &tls.Config{RootCAs: trusted}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	flag.Parse()
	bodies = makeBodies()
	connect := map[string]func(*tally) func([]byte){
		"kafka": connectKafka, "kafka-read": readKafka, "amqp": connectAMQP, "mqtt": connectMQTT,
	}
	t := &tally{latencies: []float64{}}
	publish := connect[*mode](t)
	var count, total int64
	var rate float64
	for {
		if _, err := fmt.Scanln(&count, &rate); err != nil {
			return
		}
		total += count
		watchdog := time.AfterFunc(*patience, func() {
			log.Fatalf("%d of %d were received in time", t.received.Load(), total)
		})
		if publish != nil {
			t.send(publish, count, rate)
		}
		for t.received.Load() < total || len(t.unconfirmed) > 0 {
			time.Sleep(time.Millisecond)
		}
		watchdog.Stop()
		if t.received.Load() > total {
			log.Fatalf("%d were received, but %d sent", t.received.Load(), total)
		}
		check(json.NewEncoder(os.Stdout).Encode(t.latencies))
		t.latencies = t.latencies[:0]
	}
}
