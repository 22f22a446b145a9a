// KafkaJS. The commands are described in ../README.md.

const fs = require('node:fs')
const { Kafka, Partitioners, logLevel } = require('kafkajs')

const [command, bootstrap, topic, groupId] = process.argv.slice(2)
const kafka = new Kafka({
  brokers: [bootstrap],
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})

async function withProducer(settings, work) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...settings })
  await producer.connect()
  await work(producer)
  await producer.disconnect()
}

function produce() {
  const lines = fs.readFileSync(0, 'utf8').trimEnd().split('\n')
  const messages = lines.map(line => line.match(/^(\S+) (.*)$/)).map(([, key, value]) => ({ key, value }))
  return withProducer({}, producer => producer.send({ topic, messages }))
}

async function consume() {
  // It sends heartbeats only between fetches, so a long poll would slow each rebalance.
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 200, maxWaitTimeInMs: 200 })
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) =>
    console.log(['holding', ...(payload.memberAssignment[topic] ?? [])].join(' ')))
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error))
  process.once('SIGTERM', () => consumer.disconnect().then(() => process.exit(0), fail))
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ partition, message }) =>
      console.log(`record ${partition} ${message.offset} ${message.key} ${message.value}`),
  })
}

function transact() {
  return withProducer({ transactionalId: groupId, idempotent: true, maxInFlightRequests: 1 }, async producer => {
    for (const [index, name] of ['first', 'second', 'doomed'].entries()) {
      const transaction = await producer.transaction()
      await transaction.send({ topic, messages: [0, 1].map(partition => ({ partition, key: name, value: name })) })
      const partitions = [{ partition: 0, offset: String(index + 1) }]
      await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic: groupId, partitions }] })
      await (name === 'doomed' ? transaction.abort() : transaction.commit())
    }
  })
}

function fail(error) {
  console.error(error)
  process.exit(1)
}

const commands = { produce, consume, transact }
commands[command]().catch(fail)
