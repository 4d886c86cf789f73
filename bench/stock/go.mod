module triwire/bench/stock

go 1.26

require (
	github.com/eclipse/paho.mqtt.golang v1.5.2
	github.com/rabbitmq/amqp091-go v1.17.0
	github.com/twmb/franz-go v1.22.3
	github.com/twmb/franz-go/pkg/kmsg v1.15.1
)
