import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * Publishes, confirms, consumes and recovers, printing what it sees. Given a third argument, it
 * then waits for the broker to restart and for the client's automatic recovery to deliver again.
 */
public class Round {
  private static final int COUNT = 100;
  private static final BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(args[0]);
    factory.setNetworkRecoveryInterval(200);
    String name = args[1];
    try (Connection connection = factory.newConnection()) {
      Channel channel = connection.createChannel();
      channel.exchangeDeclare(name, "topic", true);
      channel.queueDeclare(name, true, false, false, null);
      channel.queueBind(name, name, "round.*");
      channel.confirmSelect();
      for (int n = 0; n < COUNT; n++) {
        byte[] body = Integer.toString(n).getBytes();
        channel.basicPublish(name, "round.n", MessageProperties.PERSISTENT_TEXT_PLAIN, body);
      }
      System.out.println("confirmed " + channel.waitForConfirms());

      channel.basicConsume(name, (tag, delivery) -> inbox.add(delivery), tag -> {});
      readAll();
      channel.basicRecover(true);
      long lastTag = readAll();
      if (args.length > 2) {
        lastTag = readAll();
      }
      channel.basicAck(lastTag, true);
      channel.close();
      int left = connection.createChannel().queueDeclarePassive(name).getMessageCount();
      System.out.println("left " + left);
    }
  }

  private static long readAll() throws InterruptedException {
    int inOrder = 0;
    int redelivered = 0;
    long tag = 0;
    for (int n = 0; n < COUNT; n++) {
      Delivery delivery = inbox.take();
      inOrder += new String(delivery.getBody()).equals(Integer.toString(n)) ? 1 : 0;
      redelivered += delivery.getEnvelope().isRedeliver() ? 1 : 0;
      tag = delivery.getEnvelope().getDeliveryTag();
    }
    System.out.println("in order " + inOrder + ", redelivered " + redelivered);
    return tag;
  }
}
