package main

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// share accepts so many records in a share group, and prints each with its delivery count.
func (f franz) share(topic, group string, count int) {
	consumer := must(kgo.NewClient(
		kgo.SeedBrokers(f.address),
		kgo.ConsumeTopics(topic),
		kgo.ShareGroup(group),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) { check(results.Error()) }),
	))
	defer consumer.Close()
	for count > 0 {
		for _, it := range poll(consumer.PollFetches, 1) {
			fmt.Printf("%s %d\n", it.Value, it.DeliveryCount())
			it.Ack(kgo.AckAccept)
			count--
		}
		check(consumer.FlushAcks(background))
	}
}
