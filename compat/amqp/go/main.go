// Publishes, confirms, consumes and recovers, printing what it sees.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

const count = 100

func main() {
	connection := must(amqp.Dial(os.Args[1]))
	name := os.Args[2]
	channel := must(connection.Channel())
	check(channel.ExchangeDeclare(name, "topic", true, false, false, false, nil))
	must(channel.QueueDeclare(name, true, false, false, false, nil))
	check(channel.QueueBind(name, "round.*", name, false, nil))
	check(channel.Confirm(false))
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, count))
	for n := range count {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(n))}
		check(channel.Publish(name, "round.n", true, false, message))
	}
	confirmed := true
	for range count {
		confirmed = (<-confirms).Ack && confirmed
	}
	fmt.Println("confirmed", confirmed)

	inbox := must(channel.Consume(name, "", false, false, false, false, nil))
	readAll(inbox)
	check(channel.Recover(true))
	check(channel.Ack(readAll(inbox), true))
	check(channel.Close())
	queue := must(must(connection.Channel()).QueueDeclarePassive(name, true, false, false, false, nil))
	fmt.Println("left", queue.Messages)
	check(connection.Close())
}

func readAll(inbox <-chan amqp.Delivery) (lastTag uint64) {
	inOrder, redelivered := 0, 0
	for n := range count {
		delivery := <-inbox
		if string(delivery.Body) == strconv.Itoa(n) {
			inOrder++
		}
		if delivery.Redelivered {
			redelivered++
		}
		lastTag = delivery.DeliveryTag
	}
	fmt.Printf("in order %d, redelivered %d\n", inOrder, redelivered)
	return lastTag
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
