import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.hivemq.client.mqtt.MqttClient;
import com.hivemq.client.mqtt.MqttClientBuilder;
import com.hivemq.client.mqtt.MqttGlobalPublishFilter;
import com.hivemq.client.mqtt.datatypes.MqttQos;
import com.hivemq.client.mqtt.mqtt5.Mqtt5BlockingClient;
import com.hivemq.client.mqtt.mqtt5.message.disconnect.Mqtt5DisconnectReasonCode;
import com.hivemq.client.mqtt.mqtt5.message.publish.Mqtt5Publish;

/** Drives a broker with the HiveMQ client, and prints a line of what each scenario saw. */
public class Scenarios {
    static MqttClientBuilder builder;
    static String name;

    /** A version 5 client that collects everything it is sent. */
    static class Device {
        final Mqtt5BlockingClient client;
        final Mqtt5BlockingClient.Mqtt5Publishes inbox;

        Device(String id) {
            client = builder.identifier(name + id).useMqttVersion5().buildBlocking();
            inbox = client.publishes(MqttGlobalPublishFilter.ALL);
        }

        Device connect() {
            client.connect();
            return this;
        }

        Device subscribe(String filter) {
            client.subscribeWith().topicFilter(filter).qos(MqttQos.EXACTLY_ONCE).send();
            return this;
        }

        void publish(String topic, String text, MqttQos qos) {
            client.publishWith().topic(topic).qos(qos).payload(text.getBytes(UTF_8)).send();
        }

        Mqtt5Publish receive() throws InterruptedException {
            return inbox.receive(30, SECONDS).orElseThrow();
        }

        String text() throws InterruptedException {
            return new String(receive().getPayloadAsBytes(), UTF_8);
        }
    }

    /** This client enforces the limits it states, so a broker that overruns them is cut off. */
    static String limits(String topic, Device writer) throws Exception {
        Device reader = new Device("limits");
        reader.client.connectWith()
                .restrictions().receiveMaximum(2).topicAliasMaximum(2).applyRestrictions().send();
        reader.subscribe(topic + "/+");
        for (int n = 0; n < 60; n++) {
            writer.publish(topic + "/" + n % 5, "" + n % 5, MqttQos.AT_LEAST_ONCE);
        }
        int right = 0;
        for (int n = 0; n < 60; n++) {
            right += reader.receive().getTopic().toString().equals(topic + "/" + n % 5) ? 1 : 0;
        }
        return "" + right;
    }

    static String qos(String topic, Device writer) throws Exception {
        Device reader = new Device("qos").connect().subscribe(topic);
        StringBuilder seen = new StringBuilder();
        for (MqttQos qos : MqttQos.values()) {
            writer.publish(topic, "x", qos);
            seen.append(reader.receive().getQos().getCode());
        }
        return seen.toString();
    }

    static String properties(String topic, Device writer) throws Exception {
        writer.client.publishWith().topic(topic).qos(MqttQos.AT_LEAST_ONCE).retain(true)
                .payload(new byte[] {1}).contentType("text/plain").responseTopic("answers")
                .userProperties().add("unit", "K").applyUserProperties().send();
        Mqtt5Publish got = new Device("properties").connect().subscribe(topic).receive();
        return got.isRetain() + " " + got.getContentType().get() + " "
                + got.getResponseTopic().get() + " "
                + got.getUserProperties().asList().get(0).getValue();
    }

    static String session(String topic, Device writer) throws Exception {
        Device away = new Device("session");
        away.client.connectWith().sessionExpiryInterval(600).send();
        away.subscribe(topic).client.disconnect();
        writer.publish(topic, "waiting", MqttQos.EXACTLY_ONCE);
        Device back = new Device("session");
        boolean present = back.client.connectWith().cleanStart(false).send().isSessionPresent();
        return present + " " + back.text();
    }

    static String will(String topic) throws Exception {
        Device watcher = new Device("watcher").connect().subscribe(topic);
        Mqtt5BlockingClient leaver = new Device("leaver").client;
        leaver.connectWith()
                .willPublish().topic(topic).payload("offline".getBytes(UTF_8)).applyWillPublish()
                .send();
        leaver.disconnectWith()
                .reasonCode(Mqtt5DisconnectReasonCode.DISCONNECT_WITH_WILL_MESSAGE).send();
        return watcher.text();
    }

    static String version3(String topic, Device writer) throws Exception {
        var reader = builder.identifier(name + "v3").useMqttVersion3().buildBlocking();
        var inbox = reader.publishes(MqttGlobalPublishFilter.ALL);
        reader.connect();
        reader.subscribeWith().topicFilter("$share/g/" + topic).send();
        writer.publish(topic, "shared", MqttQos.EXACTLY_ONCE);
        return new String(inbox.receive(30, SECONDS).orElseThrow().getPayloadAsBytes(), UTF_8);
    }

    /** Arguments: the host, the port, and a name that no other run uses. */
    public static void main(String[] arguments) {
        builder = MqttClient.builder()
                .serverHost(arguments[0]).serverPort(Integer.parseInt(arguments[1]));
        name = arguments[2];
        int status = 0;
        try {
            Device writer = new Device("writer").connect();
            System.out.println("qos " + qos(name + "/qos", writer));
            System.out.println("limits " + limits(name + "/limits", writer));
            System.out.println("properties " + properties(name + "/properties", writer));
            System.out.println("session " + session(name + "/session", writer));
            System.out.println("will " + will(name + "/will"));
            System.out.println("version3 " + version3(name + "/version3", writer));
        } catch (Exception error) {
            error.printStackTrace();
            status = 1;
        }
        System.exit(status); // the clients' threads would keep the JVM alive
    }
}
