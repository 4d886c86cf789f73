"""The Apache Kafka protocol: bytes in, core calls, bytes out."""
