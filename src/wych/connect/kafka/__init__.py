"""The Kafka front."""
