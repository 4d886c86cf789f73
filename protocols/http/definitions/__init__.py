"""RabbitMQ's `definitions.json`, with sections added for what only Triwire has."""
