import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The rounds of compat/kafka/clients for Apache Kafka's own client. */
public record Rounds(String address) {
  public static void main(String[] words) throws Exception {
    var rounds = new Rounds(words[1]);
    int count = Integer.parseInt(words[words.length - 1]);
    switch (words[0]) {
      case "produce" -> rounds.produce(words[2], words[3], Integer.parseInt(words[4]), count);
      case "consume" -> rounds.consume(words[2], words[3], count);
      case "relay" -> rounds.relay(words[2], words[3], words[4], count);
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  void produce(String topic, String codec, int first, int count) throws Exception {
    try (var producer = producer("compression.type", codec)) {
      var sent = new ArrayList<Future<?>>();
      for (int n = first; n < first + count; n++) {
        var record = new ProducerRecord<>(topic, "k" + n, "v" + n + ".".repeat(100));
        record.headers().add("n", Integer.toString(n).getBytes());
        sent.add(producer.send(record));
      }
      for (var each : sent) {
        each.get();
      }
    }
  }

  void consume(String topic, String group, int count) {
    try (var consumer = consumer(group)) {
      for (var it : take(consumer, topic, count)) {
        var n = new String(it.headers().lastHeader("n").value());
        System.out.println(it.key() + " " + it.value() + " " + n);
      }
      consumer.commitSync();
    }
  }

  void relay(String source, String sink, String group, int count) throws Exception {
    try (var producer = producer("transactional.id", group);
        var consumer = consumer(group)) {
      producer.initTransactions();
      producer.beginTransaction();
      producer.send(new ProducerRecord<>(sink, "aborted", "")).get();
      producer.abortTransaction();

      var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
      producer.beginTransaction();
      for (var it : take(consumer, source, count)) {
        producer.send(new ProducerRecord<>(sink, null, it.key(), it.value(), it.headers()));
        offsets.put(
            new TopicPartition(source, it.partition()), new OffsetAndMetadata(it.offset() + 1));
      }
      producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
      producer.commitTransaction();
    }
  }

  KafkaProducer<String, String> producer(String option, String value) {
    Map<String, Object> config = Map.of("bootstrap.servers", address, option, value);
    return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
  }

  KafkaConsumer<String, String> consumer(String group) {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", address,
            "group.id", group,
            "group.protocol", System.getProperty("group.protocol"),
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "isolation.level", "read_committed");
    return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
  }

  static List<ConsumerRecord<String, String>> take(
      KafkaConsumer<String, String> consumer, String topic, int count) {
    consumer.subscribe(List.of(topic));
    var taken = new ArrayList<ConsumerRecord<String, String>>();
    while (taken.size() < count) {
      consumer.poll(Duration.ofMillis(100)).forEach(taken::add);
    }
    return taken;
  }
}
