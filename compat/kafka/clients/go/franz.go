package main

import (
	"context"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{ address string }

var background = context.Background()

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (f franz) produce(topic, codec string, first, count int) {
	compression := kgo.ProducerBatchCompression(franzCodecs[codec])
	producer := must(kgo.NewClient(kgo.SeedBrokers(f.address), compression))
	defer producer.Close()
	var records []*kgo.Record
	for n := first; n < first+count; n++ {
		key, value, header := record(n)
		headers := []kgo.RecordHeader{{Key: "n", Value: header}}
		records = append(records, &kgo.Record{Topic: topic, Key: key, Value: value, Headers: headers})
	}
	check(producer.ProduceSync(background, records...).FirstErr())
}

func (f franz) consume(topic, group string, count int) {
	consumer := must(kgo.NewClient(append(f.reading(topic, group), kgo.DisableAutoCommit())...))
	defer consumer.Close()
	for _, it := range poll(consumer.PollFetches, count) {
		show(it.Key, it.Value, it.Headers[0].Value)
	}
	check(consumer.CommitUncommittedOffsets(background))
}

func (f franz) relay(source, sink, group string, count int) {
	producer := must(kgo.NewClient(kgo.SeedBrokers(f.address), kgo.TransactionalID(group)))
	check(producer.BeginTransaction())
	aborted := &kgo.Record{Topic: sink, Key: []byte("aborted")}
	check(producer.ProduceSync(background, aborted).FirstErr())
	check(producer.EndTransaction(background, kgo.TryAbort))
	producer.Close()

	options := append(f.reading(source, group), kgo.TransactionalID(group))
	session := must(kgo.NewGroupTransactSession(options...))
	defer session.Close()
	var copies []*kgo.Record
	for _, it := range poll(session.PollFetches, count) {
		copies = append(copies, &kgo.Record{Topic: sink, Key: it.Key, Value: it.Value, Headers: it.Headers})
	}
	check(session.Begin())
	check(session.ProduceSync(background, copies...).FirstErr())
	if !must(session.End(background, kgo.TryCommit)) {
		log.Fatal("the transaction was aborted")
	}
}

func (f franz) reading(topic, group string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(f.address),
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}
}

func poll(next func(context.Context) kgo.Fetches, count int) (taken []*kgo.Record) {
	for len(taken) < count {
		fetches := next(background)
		check(fetches.Err())
		taken = append(taken, fetches.Records()...)
	}
	return taken
}
