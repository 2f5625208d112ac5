"""What the HTTP and Kafka fronts share: JSON records, and a job that lives in a folder."""
