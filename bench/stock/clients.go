// Each function connects a publisher and a consumer, and returns the way to publish one body.
package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	window      = 5000
	windowBytes = 32 << 20
	unconfirmed = 1000
	atOnce      = 32 // devices that connect
	ackEvery    = 100
	kafkaBuffer = 32 << 20 // the Java producer's buffer.memory
)

func readKafka(t *tally) func([]byte) {
	client := must(kgo.NewClient(kgo.SeedBrokers(*address)))
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = *name, int32(*partitions), 1
	if *durable {
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "flush.messages", Value: kmsg.StringPtr("1")},
		}
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response := must(request.RequestWith(context.Background(), client))
	check(kerr.ErrorForCode(response.Topics[0].ErrorCode))
	client.AddConsumeTopics(*name)
	go func() {
		for {
			fetches := client.PollFetches(context.Background())
			check(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) { t.receive(record.Value) })
		}
	}()
	return nil
}

// The producer is idempotent with acks=all, and lingers as the Java one does.
func connectKafka(t *tally) func([]byte) {
	records := min(kafkaBuffer / *size, 50_000)
	t.unreceived, t.unconfirmed = make(chan struct{}, records), make(chan struct{}, records)
	readKafka(t)
	linger := 5 * time.Millisecond
	if !*batched { // as an application that waits for each record's acknowledgement
		linger, t.unconfirmed = 0, make(chan struct{}, 1)
	}
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	client := must(kgo.NewClient(
		kgo.SeedBrokers(*address),
		kgo.DefaultProduceTopic(*name),
		kgo.MaxBufferedRecords(records),
		kgo.ProducerLinger(linger),
		kgo.ProducerBatchCompression(codecs[*compression]),
	))
	confirm := func(_ *kgo.Record, err error) {
		check(err)
		t.confirm()
	}
	return func(body []byte) { client.Produce(context.Background(), kgo.SliceRecord(body), confirm) }
}

func connectAMQP(t *tally) func([]byte) {
	t.unreceived = make(chan struct{}, min(window, windowBytes / *size))
	connect := func() *amqp.Channel {
		if *authority == "" {
			return must(must(amqp.Dial(*address)).Channel())
		}
		secure := strings.Replace(*address, "amqp:", "amqps:", 1)
		return must(must(amqp.DialTLS(secure, tlsConfig())).Channel())
	}
	publisher, consumer := connect(), connect()
	kind, deliveryMode := "classic", amqp.Transient
	if *durable {
		kind, deliveryMode = "quorum", amqp.Persistent
		t.unconfirmed = make(chan struct{}, unconfirmed)
		check(consumer.Qos(unconfirmed, 0, false))
		check(publisher.Confirm(false))
		confirmations := publisher.NotifyPublish(make(chan amqp.Confirmation, unconfirmed))
		go func() {
			for confirmation := range confirmations {
				if confirmation.Ack {
					t.confirm()
				}
			}
		}()
	}
	must(consumer.QueueDeclare(*name, true, false, false, false, amqp.Table{"x-queue-type": kind}))
	deliveries := must(consumer.Consume(*name, "", !*durable, false, false, false, nil))
	go func() {
		for delivery := range deliveries {
			if *durable && delivery.DeliveryTag%ackEvery == 0 {
				check(delivery.Ack(true))
			}
			t.receive(delivery.Body)
		}
	}()
	return func(body []byte) {
		message := amqp.Publishing{DeliveryMode: deliveryMode, Body: body}
		check(publisher.Publish("", *name, false, false, message))
	}
}

func connectMQTT(t *tally) func([]byte) {
	t.unreceived = make(chan struct{}, window)
	await := func(token paho.Token) {
		token.Wait()
		check(token.Error())
	}
	connect := func() paho.Client {
		options := paho.NewClientOptions()
		if *authority == "" {
			options.AddBroker(*address)
		} else {
			options.AddBroker("ssl://" + *address).SetTLSConfig(tlsConfig())
		}
		client := paho.NewClient(options)
		await(client.Connect())
		return client
	}
	publisher, subscriber := connect(), connect()
	receive := func(_ paho.Client, message paho.Message) { t.receive(message.Payload()) }
	if *devices > 1 {
		await(subscriber.Subscribe(*name+"/+", 0, receive))
		fleet, topics, turn := make([]paho.Client, *devices), make([]string, *devices), 0
		var connecting sync.WaitGroup
		for first := range atOnce {
			connecting.Go(func() {
				for i := first; i < len(fleet); i += atOnce {
					fleet[i], topics[i] = connect(), fmt.Sprintf("%s/%d", *name, i)
				}
			})
		}
		connecting.Wait()
		return func(body []byte) {
			turn = (turn + 1) % len(fleet)
			fleet[turn].Publish(topics[turn], 0, false, body)
		}
	}
	if !*durable {
		await(subscriber.Subscribe(*name, 0, receive))
		return func(body []byte) { publisher.Publish(*name, 0, false, body) }
	}
	await(subscriber.Subscribe(*name, 1, receive))
	t.unconfirmed = make(chan struct{}, unconfirmed)
	tokens := make(chan paho.Token, unconfirmed)
	go func() {
		for token := range tokens {
			await(token)
			t.confirm()
		}
	}()
	return func(body []byte) { tokens <- publisher.Publish(*name, 1, false, body) }
}
