"""A Kafka cluster: librdkafka's mock on loopback, or the real one that WYCH_KAFKA_BROKERS names."""

import json
import os
import secrets

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition


class Cluster:
    def __init__(self):
        real = os.environ.get("WYCH_KAFKA_BROKERS")
        settings = {"bootstrap.servers": real} if real else {"test.mock.num.brokers": 1}
        self.producer = Producer(
            settings | {"log_level": 3, "enable.idempotence": True, "compression.type": "zstd"}
        )
        brokers = self.producer.list_topics(timeout=10).brokers.values()
        self.address = ",".join(f"{broker.host}:{broker.port}" for broker in brokers)

    def topic(self):
        self.producer.list_topics(name := f"wych-test-{secrets.token_hex(4)}", timeout=10)
        return name

    def send(self, topic, records, times=None, partition=0):
        for at, record in enumerate(records):
            value = json.dumps(record) if isinstance(record, dict) else record
            self.producer.produce(topic, value, partition=partition, timestamp=times[at] if times else 0)
        assert self.producer.flush(30) == 0

    def messages(self, topic):
        consumer = Consumer(
            {"bootstrap.servers": self.address, "group.id": "test", "enable.partition.eof": True}
            | {"enable.auto.commit": False, "fetch.wait.max.ms": 10}
        )
        partitions = consumer.list_topics(topic, timeout=10).topics[topic].partitions
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
        found, unread = [], len(partitions)
        while unread:
            if (message := consumer.poll(30)).error():
                unread -= 1
            else:
                found.append(message)
        consumer.close()
        return found

    def read(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]
