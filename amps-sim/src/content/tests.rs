use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::parse::{MAX_NESTING, SyntaxError};
use super::*;

const ORDER: &str = r#"{"id":7,"big":18446744073709551615,"sym":"IBM","px":2.5,"qty":"40","note":"","none":null,
    "ok":true,"tags":["a","b"],"legs":[{"q":1},{"q":9}],"who":{"@desk":"fx","first name":"O'Neil"}}"#;

fn passes(filter: &str, content: &Value) -> bool {
    Expr::parse_filter(filter).unwrap_or_else(|error| panic!("{filter}: {error}")).accepts(content)
}

#[track_caller]
fn check(passing: &[&str], failing: &[&str]) {
    let order = Format::Json.read(ORDER.as_bytes());
    passing.iter().for_each(|filter| assert!(passes(filter, &order), "{filter} should pass"));
    failing.iter().for_each(|filter| assert!(!passes(filter, &order), "{filter} should fail"));
}

#[test]
fn every_comparison_is_evaluated() {
    check(
        &[
            "/id = 7",
            "/px = 2.5",
            "/id==7.0",
            "/id != 8",
            "/id <> 8",
            "/id < 8",
            "/id <= 7",
            "/px > 2",
            "/px >= 25e-1",
            "/ok = true",
        ],
        &[
            "/id = 8",
            "/id != 7",
            "/id < 7",
            "/id <= 6",
            "/px > 2.5",
            "/px >= 3",
            "/big = 18446744073709551614",
        ],
    );
}

#[test]
fn not_binds_tighter_than_and_which_binds_tighter_than_or() {
    check(
        &["1=1 OR 1=2 AND 1=2", "not 1=1 or 1=1", "NOT (1=1 AND 1=2)", "NOT NOT 1=1"],
        &["(1=1 OR 1=2) AND 1=2", "NOT 1=2 AND 1=2"],
    );
}

#[test]
fn in_and_between_include_their_ends() {
    check(
        &[
            "/sym IN ('MSFT', \"IBM\")",
            "/id not in (1,2)",
            "/id BETWEEN 7 AND 9",
            "/id BETWEEN 1 AND 3+4 AND /ok",
            "/id NOT BETWEEN 8 AND 9",
        ],
        &["/sym IN ('ibm')", "/id NOT IN (7)", "/id BETWEEN 8 AND 9"],
    );
}

#[test]
fn like_is_a_case_sensitive_regex_search() {
    check(
        &[
            "/sym LIKE 'B'",
            "/sym LIKE '^I.M$'",
            r"/qty LIKE '\d+'",
            "/sym NOT LIKE 'ibm'",
            "/px LIKE r'2.5'",
        ],
        &["/sym LIKE 'I%'", "/sym LIKE r'I.M'", "/missing LIKE '.*'"],
    );
}

#[test]
fn missing_null_and_empty_are_all_null_and_never_compare() {
    check(
        &[
            "/missing IS NULL",
            "/none IS NULL",
            "/note IS NULL",
            "/id IS NOT NULL",
            "/missing + 1 IS NULL",
            "/missing = 1 OR /ok",
        ],
        &[
            "/missing = /missing",
            "/note = ''",
            "/none != 1",
            "NOT /missing = 1",
            "/missing NOT IN (1)",
            "/missing",
        ],
    );
}

#[test]
fn string_meeting_a_number_is_converted_or_else_greater() {
    check(
        &[
            "/qty = 40",
            "/qty > 5",
            "/qty < '5'",
            "/sym > 1e300",
            "/sym * 1 IS NAN",
            "/qty + 2 = 42",
            "/px IS NOT NAN",
        ],
        &["/sym < 1", "/sym + 1 > 0", "/sym + 1 <= 0"],
    );
}

#[test]
fn arithmetic_keeps_integers_whole() {
    check(
        &[
            "1 / 5 = 0",
            "1.0 / 5 = .2",
            "-7 MOD 2 = -1",
            "7 % -2 = 1",
            "2 + 3 * 4 - 1 = 13",
            "/px*/qty = 100",
            "/qty / /id = 5",
            "1 / 0 IS NAN",
            "/big MOD 2 = 1",
        ],
        &["/qty / /id = 6"],
    );
}

#[test]
fn paths_reach_nested_fields_and_each_element_of_an_array() {
    check(
        &[
            "/who/@desk = 'fx'",
            r"[/who/first name] = 'O\'Neil'",
            "/tags = 'b'",
            "/legs/q > 8",
            "/tags != 'a'",
        ],
        &["/tags = 'c'", "/legs/q BETWEEN 2 AND 8", "/id/deeper = 7"],
    );
}

#[test]
fn functions_ignore_case_and_crc32_has_no_final_inversion() {
    check(
        &[
            "CRC32('123456789') = 486108540",
            "if(/id > 5, 'y', 'n') = 'y'",
            "Coalesce(/none, /note, /id) = 7",
            "CONCAT(/sym, '-', /id) = 'IBM-7'",
        ],
        &["CRC32(/missing) >= 0"],
    );
    check(&["ABS(-3) = 3", "LENGTH(/sym) = 3", "LOWER(/sym) = 'ibm'", "UPPER('a') = 'A'"], &[]);
}

#[test]
fn fix_tags_and_nvfix_names_are_fields() {
    let body = b"35=D\x0155=IBM\x0138=100\x01448=A\x01448=B\x01Text=a=b\x01";
    let order = Format::Pairs.read(body);
    assert!(passes("/55 = 'IBM' AND /38 > 99 AND /448 = 'B' AND /Text = 'a=b'", &order));
    assert!(!passes("/35 = '8'", &order));
    assert_eq!(Format::Pairs.write(&order), body);
}

#[test]
fn what_the_grammar_lacks_is_refused() {
    for filter in [
        "",
        "/a =",
        "/a = 'x",
        "(/a = 1",
        "/a = 1 1",
        "a = 1",
        "/a IN ()",
        "/a LIKE '('",
        "/a IS 3",
        "AVG(/a) > 1",
        "NOPE(1)",
        "IF(1,2)",
        "/a BETWEEN 1",
        "/* = 1",
    ] {
        assert!(Expr::parse_filter(filter).is_err(), "{filter}");
    }
    assert!(Projected::parse_list("SUM(/a)").is_err());
    assert!(Projected::parse_list("SUM(MAX(/a)) AS /b").is_err());
}

#[test]
fn nesting_is_bounded_but_length_is_not() {
    for (open, close) in [("(", ")"), ("NOT ", ""), ("-", ""), ("ABS(", ")"), ("1 IN (", ")")] {
        let nested =
            |depth| Expr::parse_filter(&format!("{}1{}", open.repeat(depth), close.repeat(depth)));
        assert!(nested(MAX_NESTING).is_ok(), "{open}");
        for depth in [MAX_NESTING + 1, 100_000] {
            assert_eq!(nested(depth).unwrap_err(), SyntaxError::TooDeep, "{open}");
        }
    }
    assert!(passes(&format!("0{} = 20000", "+1".repeat(20_000)), &Value::Null));
    assert!(passes(&format!("{}1=1", "1=2 OR ".repeat(20_000)), &Value::Null));
}

#[test]
fn length_and_patterns_are_limited() {
    let likes = |count| Expr::parse_filter(&format!("{}1", "/a LIKE 'b' OR ".repeat(count)));
    assert!(likes(4096).is_ok());
    assert_eq!(likes(4097).unwrap_err(), SyntaxError::LargePatterns);
    assert_eq!(likes(100_000).unwrap_err(), SyntaxError::TooLong);
    let enormous = Expr::parse_filter("/a LIKE '((a{1000}){1000}){1000}'");
    assert_eq!(enormous.unwrap_err(), SyntaxError::LargePatterns);
}

#[test]
fn aggregates_skip_nulls_and_other_fields_come_from_the_latest_row() {
    let rows = [r#"{"n":1,"s":"x"}"#, r#"{"s":"z"}"#, r#"{"n":10,"s":"y"}"#]
        .map(|row| Format::Json.read(row.as_bytes()));
    let projection = "/s, avg(/n) as /a, SUM(/n)*2 AS /b, count(/n) as /c, MIN(/n) AS /d, MAX(/s) AS /e, AVG(/no) AS /f";
    let values = Projected::parse_list(projection)
        .unwrap()
        .into_iter()
        .map(|item| item.expr.evaluate(&rows[2], &rows.each_ref()).into_owned());
    assert_eq!(Value::Array(values.collect()).to_json(), r#"["y",5.5,22,2,1,"z",null]"#);
}

#[test]
fn most_specific_select_entry_wins() {
    let content = Format::Json.read(br#"{"id":1,"a":{"b":2,"c":3},"d":[{"e":4,"f":5}]}"#);
    for (select, expected) in [
        ("-/,+/id", r#"{"id":1}"#),
        ("+/a/c, -/a, -/d/e", r#"{"id":1,"a":{"c":3},"d":[{"f":5}]}"#),
        ("-/", "{}"),
    ] {
        assert_eq!(Select::parse(select).unwrap().apply(content.clone()).to_json(), expected);
    }
}

const TOKENS: &[&str] = &[
    "/id",
    "/sym",
    "/legs/q",
    "/big",
    "/none",
    "0",
    "170141183460469231731687303715884105727",
    "'é'",
    "r'",
    "\\",
    "(",
    ")",
    ",",
    "-",
    "*",
    "/",
    "%",
    "=",
    "<",
    "AND",
    "OR",
    "NOT",
    "IN",
    "IS",
    "NULL",
    "NAN",
    "LIKE",
    "BETWEEN",
    "IF(",
    "ABS(",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_filter_passes_together_with_its_negation(tokens in prop::collection::vec(prop::sample::select(TOKENS), 1..6)) {
        let (text, order) = (tokens.join(" "), Format::Json.read(ORDER.as_bytes()));
        if let Ok(filter) = Expr::parse_filter(&text) {
            let negation = format!("NOT ({text})");
            prop_assert!(!(filter.accepts(&order) && passes(&negation, &order)));
        }
    }
}
