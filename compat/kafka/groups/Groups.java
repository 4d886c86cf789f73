import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The Java client in a consumer group and a share group. Prints what test_java.py checks. */
public class Groups {
    static final Duration MOMENT = Duration.ofMillis(50);
    static String address;
    static String topic;

    public static void main(String[] arguments) {
        address = arguments[1];
        topic = arguments[2];
        if (arguments[0].equals("share")) {
            share();
        } else {
            rebalance();
        }
    }

    static void rebalance() {
        var settings = Map.of("group.protocol", "consumer", "auto.offset.reset", "earliest");
        try (var first = new KafkaConsumer<String, String>(config(settings))) {
            first.subscribe(new SubscriptionPattern(topic + "(-\\w+)?"));
            await(() -> !first.poll(MOMENT).isEmpty());
            first.commitSync();
            System.out.println("alone " + first.assignment().size());

            try (var second = new KafkaConsumer<String, String>(config(settings))) {
                second.subscribe(List.of(topic));
                await(() -> held(first) == 2 & held(second) == 2);
                var all = new TreeSet<Integer>();
                first.assignment().forEach(each -> all.add(each.partition()));
                second.assignment().forEach(each -> all.add(each.partition()));
                System.out.println("together " + all);
            }
            await(() -> held(first) == 4);
            System.out.println("alone " + first.assignment().size());
        }
    }

    /** Renews record 0 once, releases 1 once, rejects 2, and accepts all else. */
    static void share() {
        var first = new HashMap<>(Map.of(
            "0", AcknowledgeType.RENEW, "1", AcknowledgeType.RELEASE, "2", AcknowledgeType.REJECT));
        var seen = new ArrayList<String>();
        var settings = Map.of("share.acknowledgement.mode", "explicit");
        try (var consumer = new KafkaShareConsumer<String, String>(config(settings))) {
            consumer.subscribe(List.of(topic));
            await(() -> {
                for (var record : consumer.poll(MOMENT)) {
                    var answer = first.remove(record.value());
                    consumer.acknowledge(record, answer == null ? AcknowledgeType.ACCEPT : answer);
                    seen.add(record.value() + " " + record.deliveryCount().orElseThrow());
                }
                consumer.commitSync().values().forEach(error -> error.ifPresent(e -> { throw e; }));
                return seen.size() >= 6;
            });
        }
        seen.stream().sorted().forEach(System.out::println);
    }

    static int held(KafkaConsumer<?, ?> consumer) {
        consumer.poll(MOMENT);
        return consumer.assignment().size();
    }

    static void await(BooleanSupplier condition) {
        long deadline = System.nanoTime() + Duration.ofSeconds(90).toNanos();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("waited in vain");
            }
        }
    }

    static Map<String, Object> config(Map<String, String> settings) {
        var config = new HashMap<String, Object>(settings);
        config.put("bootstrap.servers", address);
        config.put("group.id", topic);
        config.put("key.deserializer", StringDeserializer.class);
        config.put("value.deserializer", StringDeserializer.class);
        return config;
    }
}
