"""The HTTP port: REST, the console, metrics, health probes and MQTT over WebSocket."""
