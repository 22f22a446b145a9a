"""Connector settings that tests start from."""


def bookmark_source(uri: str) -> dict[str, str]:
    """A replay of the topic SourceTest, as a user of 60East's connector would configure it."""
    return {
        "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSource",
        "tasks.max": "1",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "header.converter": "org.apache.kafka.connect.storage.StringConverter",
        "clientFactoryClass": "com.crankuptheamps.kafka.AMPSBasicClientFunction",
        "clientName": "KafkaSource",
        "uri": uri,
        "ampsTopic": "SourceTest",
        "bookmark": "EPOCH",
        "bookmarkStoreType": "memory",
        "subscriptionId": "Sub-200",
        "maxBuffers": "10",
        "maxBatch": "1000",
    }


def plain_source(uri: str, name: str) -> dict[str, str]:
    """The fewest settings that run: a subscription to the topic `name`, under that client name."""
    return {
        "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSource",
        "clientName": name,
        "uri": uri,
        "ampsTopic": name,
    }


def logged_source(uri: str, name: str) -> dict[str, str]:
    """Like `plain_source`, but a replay from the start that keeps its position."""
    return {
        **plain_source(uri, name),
        "subscriptionId": name,
        "bookmark": "EPOCH",
        "bookmarkStoreType": "logged",
        "bookmarkLog": f"{name}.bookmarks",
    }


def numbered(start: int, stop: int) -> list[bytes]:
    """Bodies that tell where in a run they belong."""
    return [b'{"id":%d}' % number for number in range(start, stop)]


def sink(uri: str, topic: str) -> dict[str, str]:
    """The fewest settings that publish `topic` to the AMPS topic of that name."""
    return {
        "connector.class": "com.crankuptheamps.kafka.AMPSKafkaSink",
        "clientName": f"{topic}-sink",
        "uri": uri,
        "ampsTopic": topic,
        "topics": topic,
    }
