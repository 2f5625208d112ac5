"""Fronts for other systems: Kafka, Spark and River."""
