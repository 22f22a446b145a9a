//! The CSV of `--export` and `--from-file`: `[GROUP,]TOPIC,PARTITION,OFFSET`, as Kafka's tool has it.
//!
//! Only a group's name can need quotes, so a line is read from its end.

use std::collections::BTreeMap;

use kafka_client::TopicPartition;

/// The offsets of each group.
pub(super) type Plans = BTreeMap<String, BTreeMap<TopicPartition, i64>>;

pub(super) fn write(plans: &Plans, names_groups: bool) -> String {
    let mut csv = String::new();
    for (id, offsets) in plans {
        let is_plain = id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        let group = match (names_groups, is_plain) {
            (false, _) => String::new(),
            (true, true) => format!("{id},"),
            (true, false) => format!("\"{}\",", id.replace('"', "\"\"")),
        };
        for (TopicPartition { topic, partition }, offset) in offsets {
            csv += &format!("{group}{topic},{partition},{offset}\n");
        }
    }
    csv
}

/// A line without a group belongs to `only_group`. An error begins with the line's number.
pub(super) fn parse(csv: &str, only_group: Option<&str>) -> Result<Plans, String> {
    let mut plans = Plans::new();
    for (number, line) in (1..).zip(csv.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let mut fields = line.rsplitn(4, ',').map(unquoted);
        let mut parse = || {
            let (offset, index) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            let partition = TopicPartition::new(fields.next()?, index);
            Some((fields.next().or(only_group.map(str::to_owned))?, partition, offset))
        };
        let (group, partition, offset) = parse().ok_or_else(|| {
            format!("{number}: write GROUP,TOPIC,PARTITION,OFFSET; with one --group, GROUP may be left out")
        })?;
        plans.entry(group).or_default().insert(partition, offset);
    }
    Ok(plans)
}

fn unquoted(field: &str) -> String {
    let field = field.trim();
    let quoted = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| field.to_owned(), |text| text.replace("\"\"", "\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_exported_reads_back() {
        let offsets = BTreeMap::from([(TopicPartition::new("orders", 1), 7)]);
        let plans =
            Plans::from([("a, \"b\"".to_owned(), offsets.clone()), ("c".to_owned(), offsets)]);
        let csv = write(&plans, true);
        assert_eq!(csv, "\"a, \"\"b\"\"\",orders,1,7\nc,orders,1,7\n");
        assert_eq!(parse(&csv, None), Ok(plans));
    }

    #[test]
    fn a_line_without_a_group_needs_one_on_the_command_line() {
        assert_eq!(
            write(&parse("\"orders\",1,7\r\n\n", Some("g")).unwrap(), true),
            "g,orders,1,7\n"
        );
        assert!(parse("\norders,1,7", None).unwrap_err().starts_with("2: "));
        assert!(parse("g,orders,one,7", None).unwrap_err().starts_with("1: "));
    }
}
