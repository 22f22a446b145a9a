// One consumer group: its lag in each partition, and its members.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { GroupRow, MemberRow, OffsetRow, Screen, Slice } from "../types.js" */
import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { NONE, count, short } from "../format.js";
import { ago } from "../pulse.js";
import { href } from "../route.js";
import { values } from "../series.js";
import { pager, table } from "../table.js";
import { card, empty, figures, heading, muted, nameLink } from "../widgets.js";
import { LAG_HINT, behind, groupBadge, lagSeries, lagText, sampleGroup } from "./groups.js";

/** @param {OffsetRow} row */
function committedLink({ topic, partition, committed }) {
  if (committed === null) return muted("none");
  const address = href(["topics", topic, "messages"], { partition, from: committed });
  return h("a", { href: address, title: "Show the records that the group reads next" }, count(committed));
}

/** @type {Column<OffsetRow>[]} */
const OFFSET_COLUMNS = [
  { title: "Topic", sort: "name", style: "wide", cell: (row) => nameLink("topics", row.topic) },
  { title: "Partition", style: "number", cell: (row) => row.partition },
  { title: "Read by", style: "extra", cell: ({ client }) => (client === null ? muted(NONE) : h("span.clip", null, client)) },
  { title: "Committed", style: "number", cell: committedLink },
  { title: "End offset", style: "number.extra", cell: (row) => count(row.end) },
  { title: "Behind by", style: "number.extra", hint: "The age of the next unread record.", cell: behind },
  { title: "Lag", sort: "lag", style: "number", hint: LAG_HINT, cell: (row) => h("strong", null, count(row.lag)) },
];

/** @type {Column<MemberRow>[]} */
const MEMBER_COLUMNS = [
  { title: "Client", cell: (member) => h("span.clip", null, member.client) },
  { title: "Host", cell: (member) => member.host.replace(/^\//, "") },
  { title: "Member id", style: "prose.extra", cell: (member) => h("code.muted", null, member.id) },
  { title: "Partitions", style: "number", cell: (member) => count(member.partitions) },
];

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function groupPage({ path: [, name], params: { sort = "name", skip, skip_members } }) {
  /** @type {{ group: GroupRow, offsets: Slice<OffsetRow>, members: Slice<MemberRow> }} */
  const { group, offsets, members } = await get(["group"], { name, sort, skip, skip_members });
  sampleGroup(group);
  const draw = () => [
    heading(name || "(no name)", { section: "Groups", badges: groupBadge(group) }),
    h("div.halves", null,
      chart("Lag", [{ label: "records", colour: "lag", points: values(lagSeries(group)) }], short),
      h("section.card", null, figures([
        ["Lag", lagText(group)],
        ["Behind by", behind(group)],
        ["Last commit", ago(group.committed_ms)],
        ["Members", count(group.members)],
        ["Topics", count(group.topics.total)],
        ["Partitions", count(offsets.total)],
      ]))),
    card("Offsets", null,
      offsets.total > 0
        ? table(OFFSET_COLUMNS, offsets.rows, (row) => `${row.topic} ${row.partition}`, sort)
        : empty("No offsets yet", "Lag is known once the group commits."),
      pager(offsets)),
    card("Members", null,
      members.total > 0
        ? table(MEMBER_COLUMNS, members.rows, (member) => member.id)
        : empty("No members", "Its consumers have stopped, or they choose their own partitions and only commit here."),
      pager(members, "skip_members")),
  ];
  return { title: name, draw };
}
