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
	last := len(words) - 1
	switch round {
	case "produce":
		chosen.produce(words[0], words[1], number(words[2]), number(words[last]))
	case "consume":
		chosen.consume(words[0], words[1], number(words[last]))
	case "relay":
		chosen.relay(words[0], words[1], words[2], number(words[last]))
	case "share":
		chosen.(franz).share(words[0], words[1], number(words[last]))
	case "guess":
		chosen.(franz).guess()
	case "apply":
		chosen.(saramaAt).apply(words[0], words[1], number(words[2]), number(words[3]))
	default:
		log.Fatalf("no round %q", round)
	}
}

func number(word string) int {
	return must(strconv.Atoi(word))
}

func record(n int) (key, value, header []byte) {
	digits := strconv.Itoa(n)
	return []byte("k" + digits), []byte("v" + digits + strings.Repeat(".", 100)), []byte(digits)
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
