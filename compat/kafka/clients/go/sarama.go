package main

import (
	"context"

	"github.com/IBM/sarama"
)

// Sarama takes its request versions from the Kafka release that it is told to expect.
type saramaAt struct {
	address string
	release sarama.KafkaVersion
}

func (s saramaAt) produce(topic, codec string, first, count int) {
	config := s.config()
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer := must(sarama.NewSyncProducer([]string{s.address}, config))
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for n := first; n < first+count; n++ {
		key, value, header := record(n)
		messages = append(messages, message(topic, key, value, header))
	}
	check(producer.SendMessages(messages))
}

func (s saramaAt) consume(topic, group string, count int) {
	s.take(topic, group, count, func(session sarama.ConsumerGroupSession, taken batch) {
		for _, it := range taken {
			show(it.Key, it.Value, it.Headers[0].Value)
			session.MarkMessage(it, "")
		}
		session.Commit()
	})
}

func (s saramaAt) relay(source, sink, group string, count int) {
	config := s.config()
	config.Producer.Idempotent = true
	config.Producer.Transaction.ID = group
	config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer([]string{s.address}, config))
	defer producer.Close()
	check(producer.BeginTxn())
	check(producer.SendMessages([]*sarama.ProducerMessage{message(sink, []byte("aborted"), nil, nil)}))
	check(producer.AbortTxn())

	s.take(source, group, count, func(_ sarama.ConsumerGroupSession, taken batch) {
		check(producer.BeginTxn())
		var copies []*sarama.ProducerMessage
		for _, it := range taken {
			copies = append(copies, message(sink, it.Key, it.Value, it.Headers[0].Value))
			check(producer.AddMessageToTxn(it, group, nil))
		}
		check(producer.SendMessages(copies))
		check(producer.CommitTxn())
	})
}

func (s saramaAt) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = s.release
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	return config
}

type batch []*sarama.ConsumerMessage

// take joins the group, gathers so many records from its claims, and uses them before it leaves.
func (s saramaAt) take(topic, group string, count int, use func(sarama.ConsumerGroupSession, batch)) {
	consumer := must(sarama.NewConsumerGroup([]string{s.address}, group, s.config()))
	defer consumer.Close()
	running, stop := context.WithCancel(background)
	claims := gatherer{make(chan sarama.ConsumerGroupSession, 1), make(chan *sarama.ConsumerMessage)}
	go func() {
		defer stop()
		session := <-claims.session
		taken := make(batch, count)
		for i := range taken {
			taken[i] = <-claims.messages
		}
		use(session, taken)
	}()
	check(consumer.Consume(running, []string{topic}, claims))
}

type gatherer struct {
	session  chan sarama.ConsumerGroupSession
	messages chan *sarama.ConsumerMessage
}

func (g gatherer) Setup(session sarama.ConsumerGroupSession) error {
	g.session <- session
	return nil
}

func (g gatherer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (g gatherer) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for it := range claim.Messages() {
		g.messages <- it
	}
	return nil
}

func message(topic string, key, value, header []byte) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{
		Topic:   topic,
		Key:     sarama.ByteEncoder(key),
		Value:   sarama.ByteEncoder(value),
		Headers: []sarama.RecordHeader{{Key: []byte("n"), Value: header}},
	}
}
