// The rounds of compat/kafka/clients for the Go clients. The first argument names the client.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

type client interface {
	produce(topic, codec string, first, count int)
	consume(topic, group string, count int)
	relay(source, sink, group string, count int)
}

func main() {
	round, address, words := os.Args[2], os.Args[3], os.Args[4:]
	chosen := map[string]client{
		"franz-go":      franz{address},
		"sarama":        saramaAt{address, sarama.DefaultVersion},
		"sarama-newest": saramaAt{address, sarama.MaxVersion},
	}[os.Args[1]]
	count := must(strconv.Atoi(words[len(words)-1]))
	switch round {
	case "produce":
		chosen.produce(words[0], words[1], must(strconv.Atoi(words[2])), count)
	case "consume":
		chosen.consume(words[0], words[1], count)
	case "relay":
		chosen.relay(words[0], words[1], words[2], count)
	default:
		log.Fatalf("no round %q", round)
	}
}

func record(n int) (key, value, header []byte) {
	number := strconv.Itoa(n)
	return []byte("k" + number), []byte("v" + number + strings.Repeat(".", 100)), []byte(number)
}

func show(key, value, header []byte) {
	fmt.Printf("%s %s %s\n", key, value, header)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
