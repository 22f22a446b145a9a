// The shapes of the replies under /ui/api/. Only the type checker reads this file.

/**
 * Part of a list.
 * @template T
 * @typedef {{ total: number, skip: number, limit: number, rows: T[] }} Slice
 */

/**
 * Whose word a reply rests on. In a cluster, one that asks the nodes has it as `sources`.
 * @typedef {object} Sources
 * @property {number} node The one that answers.
 * @property {boolean} in_touch Whether that one is, with etcd.
 * @property {number[]} heard
 * @property {Record<string, string>} unheard Why not, by node.
 */

/**
 * @typedef {object} Pulse
 * @property {number} now_ms
 * @property {string} kafka The address of the first Kafka listener.
 * @property {number} records_in
 * @property {number} bytes_in
 * @property {number} bytes_out
 */

/**
 * @typedef {object} Overview
 * @property {string} version
 * @property {"disk" | "os"} durability
 * @property {ClusterCounts | null} cluster
 * @property {number} connections
 * @property {number} partitions
 * @property {number} offline
 * @property {number} stalled
 * @property {number} bytes
 * @property {number | null} free_bytes On the fullest node.
 * @property {number} lag
 * @property {Partial<Record<Health, number>>} health How many connectors are in each condition.
 * @property {number} possible_gaps
 * @property {Slice<TopicRow>} topics
 * @property {Slice<GroupRow>} groups
 * @property {Slice<ConnectorRow>} connectors
 */

/**
 * @typedef {object} ClusterCounts
 * @property {number} nodes
 * @property {number} down
 * @property {number} silent Those that hold a lease and have not answered.
 * @property {number} out_of_touch
 * @property {number} under_replicated
 * @property {number} under_min_isr
 * @property {number} leaderless
 */

/**
 * @typedef {object} NodeRow
 * @property {number} id
 * @property {"up" | "leaving" | "silent" | "down"} state
 * @property {string | null} silence Why it has not answered.
 * @property {string | null} address
 * @property {string | null} rack
 * @property {boolean} is_controller
 * @property {{ led: number, held: number, out_of_sync: number }} duties
 * @property {Condition | null} condition
 */

/**
 * What a node says of itself.
 * @typedef {object} Condition
 * @property {string} version
 * @property {boolean} in_touch
 * @property {number} connections
 * @property {number} bytes
 * @property {number | null} free_bytes
 * @property {number} offline
 */

/**
 * @typedef {object} TopicRow
 * @property {string} name
 * @property {boolean} internal
 * @property {boolean} compacted
 * @property {number} partitions
 * @property {number} offline
 * @property {number} stalled
 * @property {number} under_replicated
 * @property {number} under_min_isr
 * @property {number} leaderless
 * @property {number} unknown Partitions that the sums lack.
 * @property {number | null} first_filled The lowest partition that has records.
 * @property {number} records
 * @property {number} bytes
 * @property {number} records_in
 * @property {number} bytes_in
 * @property {number} bytes_out
 */

/**
 * @typedef {object} PartitionRow
 * @property {number} index
 * @property {number | null} start
 * @property {number | null} end
 * @property {number | null} bytes
 * @property {string | null} error Why it is offline.
 * @property {boolean} stalled
 * @property {Placement} [placement] Only in a cluster.
 */

/**
 * @typedef {object} Placement
 * @property {"whole" | "under_replicated" | "under_min_isr" | "leaderless"} redundancy
 * @property {number | null} leader
 * @property {number[]} replicas
 * @property {number[]} in_sync
 * @property {number[]} adding
 * @property {number[]} removing
 */

/** @typedef {{ name: string, value: string, source: string, doc: string }} Setting */

/**
 * @typedef {object} GroupRow
 * @property {string} name
 * @property {string} state
 * @property {number} members
 * @property {Slice<string>} topics
 * @property {number | null} lag
 * @property {boolean} is_lag_partial Whether it lacks a partition whose end is unknown.
 * @property {number | null} unread_ms The time of the next record where the lag is greatest.
 * @property {number | null} committed_ms
 */

/**
 * @typedef {object} OffsetRow
 * @property {string} topic
 * @property {number} partition
 * @property {number | null} committed
 * @property {number | null} end
 * @property {number | null} lag
 * @property {number | null} unread_ms
 * @property {string | null} client
 */

/** @typedef {{ id: string, client: string, host: string, partitions: number }} MemberRow */

/**
 * @typedef {"failed" | "unassigned" | "disconnected" | "connecting" | "paused" | "stopped"
 *   | "connected" | "finished"} Health
 */

/**
 * @typedef {object} ConnectorRow
 * @property {string} name
 * @property {string} state
 * @property {number | null} node The one that runs it, in a cluster.
 * @property {Health} health
 * @property {"source" | "sink"} type
 * @property {string | null} group The consumer group of a sink.
 * @property {string | null} amps_topic Null for a sink that publishes to topics named after its own.
 * @property {Slice<string>} topics
 * @property {string | null} guarantee
 * @property {string | null} last_error
 * @property {number | null} last_message_ms
 * @property {Record<string, number>} counters
 */

/**
 * @typedef {object} TaskRow
 * @property {number} id
 * @property {Health} health
 * @property {string | null} server
 * @property {string | null} bookmark
 * @property {string | null} last_error
 * @property {number | null} last_message_ms
 * @property {number} messages
 */

/**
 * The first bytes of a key, a value or a header, and the size of the whole.
 * @typedef {{ size: number, base64: string }} Excerpt
 */

/**
 * @typedef {object} Entry
 * @property {number} offset
 * @property {number} next_offset More than one further only for a batch that cannot be read.
 * @property {"record" | "commit" | "abort" | "control" | "unreadable"} kind
 * @property {string} timestamp
 * @property {Excerpt | null} key
 * @property {Excerpt | null} value
 * @property {number} header_count
 * @property {[Excerpt, Excerpt | null][]} headers
 * @property {"committed" | "aborted" | "open" | null} transaction
 * @property {string | null} error
 * @property {BatchFacts} batch
 */

/**
 * @typedef {object} BatchFacts
 * @property {number} base_offset
 * @property {number} records
 * @property {number} bytes
 * @property {string} compression
 * @property {boolean} log_append_time
 * @property {string | null} producer
 */

/**
 * Every record from offset `from` to just before `to`.
 * @typedef {object} Records
 * @property {number} start
 * @property {number} end
 * @property {number} from
 * @property {number} to
 * @property {Entry[]} records
 */

/**
 * What a page gives for one address: a function that draws the data which it has loaded.
 * @typedef {object} Screen
 * @property {string} title
 * @property {() => import("./dom.js").Child} draw
 * @property {boolean} [still] Whether it is loaded once, rather than every second.
 * @property {() => void} [shown] Called when newly loaded data is on the screen.
 */

export {};
