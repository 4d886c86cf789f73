"""Measures Triwire beside Apache Kafka, RabbitMQ and Mosquitto. Run it with `make bench`."""
