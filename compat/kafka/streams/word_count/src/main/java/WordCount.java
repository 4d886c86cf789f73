import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/** Counts the words of NAME-lines into NAME-counts. Arguments: broker, NAME, state directory. */
public class WordCount {
    public static void main(String[] arguments) {
        String name = arguments[1];
        Properties config = new Properties();
        config.put("bootstrap.servers", arguments[0]);
        config.put("application.id", name);
        config.put("state.dir", arguments[2]);
        config.put("processing.guarantee", StreamsConfig.EXACTLY_ONCE_V2);
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // Without the cache every step of every count is written, so a repeat or a loss shows.
        config.put("statestore.cache.max.bytes", 0);
        // The next run need not wait for a killed one's session to end.
        config.put("group.instance.id", name);

        StreamsBuilder topology = new StreamsBuilder();
        topology.<String, String>stream(name + "-lines")
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word)
                .count()
                .toStream()
                .mapValues(count -> count.toString())
                .to(name + "-counts");
        new KafkaStreams(topology.build(), config).start();
    }
}
