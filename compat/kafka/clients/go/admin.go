package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// guess prints the Kafka release that franz-go takes the broker for.
func (f franz) guess() {
	client := must(kgo.NewClient(kgo.SeedBrokers(f.address)))
	defer client.Close()
	versions := must(kmsg.NewPtrApiVersionsRequest().RequestWith(background, client))
	fmt.Println(kversion.FromApiVersionsResponse(versions).VersionGuess())
}

// apply brings a topic to a wanted state by the requests that Terraform's Kafka provider sends,
// and prints each change that it plans. Like the provider, it cannot add replicas without brokers.
func (s saramaAt) apply(topic, retention string, partitions, replicas int) {
	config := s.config()
	config.Metadata.AllowAutoTopicCreation = false
	admin := must(sarama.NewClusterAdmin([]string{s.address}, config))
	defer admin.Close()
	configs := map[string]*string{"retention.ms": &retention}
	found := must(admin.DescribeTopics([]string{topic}))[0]
	if found.Err == sarama.ErrUnknownTopicOrPartition {
		fmt.Println("create")
		check(admin.CreateTopic(topic, &sarama.TopicDetail{
			NumPartitions: int32(partitions), ReplicationFactor: int16(replicas), ConfigEntries: configs,
		}, false))
	} else {
		if now := overrides(admin, topic); !slices.Equal(now, []string{"retention.ms=" + retention}) {
			fmt.Println("config", now, "->", retention)
			check(admin.AlterConfig(sarama.TopicResource, topic, configs, false))
		}
		if now := len(found.Partitions[0].Replicas); now != replicas {
			fmt.Println("replication_factor", now, "->", replicas)
			return
		}
		if now := len(found.Partitions); now != partitions {
			fmt.Println("partitions", now, "->", partitions)
			check(admin.CreatePartitions(topic, int32(partitions), nil, false))
		}
	}
	for len(must(admin.DescribeTopics([]string{topic}))[0].Partitions) != partitions {
		time.Sleep(50 * time.Millisecond)
	}
}

// overrides lists the configs that Terraform keeps in its state: those that are no default.
func overrides(admin sarama.ClusterAdmin, topic string) (found []string) {
	defaults := []sarama.ConfigSource{
		sarama.SourceDefault, sarama.SourceStaticBroker, sarama.SourceDynamicDefaultBroker,
	}
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: topic}
	for _, it := range must(admin.DescribeConfig(resource)) {
		if !slices.Contains(defaults, it.Source) {
			found = append(found, it.Name+"="+it.Value)
		}
	}
	return found
}
