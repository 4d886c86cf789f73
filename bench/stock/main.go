// A load generator on stock clients. Each input line, "COUNT RATE", is one run. Its answer is a
// line of JSON, the sampled latencies in seconds, once every message is confirmed and received.
package main

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

var (
	mode       = flag.String("mode", "", "kafka, kafka-read, amqp or mqtt")
	address    = flag.String("address", "", "host:port, or an AMQP URL")
	name       = flag.String("name", "", "the topic or queue")
	size       = flag.Int("size", 100, "bytes in a body, 8 at least")
	partitions = flag.Int("partitions", 3, "of the Kafka topic")
	durable    = flag.Bool("durable", false, "flush.messages=1, a confirmed quorum queue, or QoS 1")
	patience   = flag.Duration("patience", time.Minute, "the longest that a run may take")
)

const samplesPerRun = 5000

var start = time.Now()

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
	began, untimed := time.Now(), make([]byte, *size)
	for i := range count {
		body := untimed
		if rate > 0 {
			time.Sleep(time.Duration(float64(i)/rate*float64(time.Second)) - time.Since(began))
			if i%(1+count/samplesPerRun) == 0 {
				body = make([]byte, *size)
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
