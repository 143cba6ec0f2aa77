//! The schema of `settings`, derived from the table of flags and from what the parsers accept.
//! Rules that tie values together, such as a minimum above its maximum, are left to the binary.

use autoscale::settings::{Arity, Flag, GroupRule, Schedule, Support};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::repository::captures;

const NUMBER: &str = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?";
const SHARE: &str = r"\+?(0+\.?[0-9]*|\.[0-9]+|0*1(\.0*)?|[0-9.]+[eE][-+]?[0-9]+)";
const PERCENT: &str = r" *\+?(0*[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+|100(\.0*)?) *%";
const COUNT: &str = r"\+?[0-9]+";
const DURATION: &str = r"(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+";
const OFF: &str = "0|f|F|false|False|FALSE";
const ON: &str = "1|t|T|true|True|TRUE";

/// How a value may be written: as text that matches `pattern`, or unquoted as one of `types`.
struct Spelling {
    name: String,
    pattern: String,
    types: &'static [&'static str],
    minimum: Option<i64>,
    maximum: Option<i64>,
}

impl Spelling {
    fn text(name: &str, pattern: impl Into<String>) -> Self {
        let (name, pattern) = (name.to_owned(), pattern.into());
        Self { name, pattern, types: &[], minimum: None, maximum: None }
    }

    fn or(
        self,
        types: &'static [&'static str],
        minimum: impl Into<Option<i64>>,
        maximum: impl Into<Option<i64>>,
    ) -> Self {
        Self { types, minimum: minimum.into(), maximum: maximum.into(), ..self }
    }

    fn any() -> Self {
        Self::text("text", "(?s:.*)").or(&["number", "boolean"], None, None)
    }

    fn count() -> Self {
        Self::text("count", COUNT).or(&["integer"], 0, i64::from(u32::MAX))
    }

    fn number() -> Self {
        Self::text("number", NUMBER).or(&["number"], 0, None)
    }

    fn of(flag: &Flag) -> Self {
        let switch = |name, pattern: &str, most| {
            Self::text(name, pattern).or(&["boolean", "integer"], 0, most)
        };
        let spelling = match flag.placeholder {
            "BOOL" if flag.support == Support::Unsupported => switch("off", OFF, 0),
            _ if flag.support == Support::Unsupported => return Self::text("empty", ""),
            "BOOL" => switch("switch", &format!("{ON}|{OFF}"), 1),
            _ if accepts(flag, "? ?") => return Self::any(),
            "N" if accepts(flag, "-1") => Self::text("integer", "[-+]?[0-9]+").or(
                &["integer"],
                i64::from(i32::MIN),
                i64::from(i32::MAX),
            ),
            "N" => Self::count(),
            "NUMBER" => Self::number(),
            "SHARE" => Self::text("share", SHARE).or(&["number"], 0, 1),
            "PERCENT" => Self::text("percent", format!("{SHARE}|{PERCENT}")).or(&["number"], 0, 1),
            "N|PERCENT" => Self::text("count-or-percent", format!("{COUNT}|{PERCENT}")).or(
                &["integer"],
                0,
                None,
            ),
            "DURATION" if accepts(flag, "0") => {
                Self::text("duration", format!("[-+]?(0|{DURATION})")).or(&["integer"], 0, 0)
            }
            "DURATION" => Self::text("positive-duration", format!(r"\+?{DURATION}")),
            "MIN:MAX" => Self::text("bounds", format!("{COUNT}:{COUNT}")),
            "TYPE:MIN:MAX" => Self::text("typed-bounds", format!("[^:]*:{COUNT}:{COUNT}")),
            "PRIORITY:SECONDS,..." => Self::text("bands", chain(&format!("[-+]?[0-9]+:{COUNT}"))),
            "NAME" if accepts(flag, "any-name") => Self::text(
                "name",
                "[a-z0-9]([a-z0-9.-]*[a-z0-9])?",
            )
            .or(&["number", "boolean"], 0, None),
            _ => Self::text(flag.name, choices(flag)),
        };
        if !accepts(flag, "") {
            return spelling;
        }
        let name = format!("optional-{}", spelling.name);
        Self { name, pattern: format!("{}|", spelling.pattern), ..spelling }
    }

    fn schema(&self, more_types: &[&str]) -> Value {
        let types = [&["string"], self.types, more_types].concat();
        let mut schema = json!({ "type": types, "pattern": format!("^({})$", self.pattern) });
        for (keyword, bound) in [("minimum", self.minimum), ("maximum", self.maximum)] {
            if let Some(bound) = bound {
                schema[keyword] = json!(bound);
            }
        }
        if self.name == "off" {
            schema["not"] = json!({ "const": true });
        }
        schema
    }
}

fn accepts(flag: &Flag, text: &str) -> bool {
    (flag.check)(&[text.to_owned()]).is_ok()
}

fn chain(part: &str) -> String {
    format!(" *({part}) *(, *({part}) *)*")
}

/// Takes the choices from the flag's refusal of another word.
fn choices(flag: &Flag) -> String {
    let refusal = (flag.check)(&["?".to_owned()]).unwrap_err();
    let Some(listed) = captures("is not one of ([a-z0-9, -]+)", &refusal).pop() else {
        panic!("--{}: add {} to Spelling::of in {}", flag.name, flag.placeholder, file!());
    };
    let one = listed.replace(", ", "|");
    let pattern = if flag.arity == Arity::Chain { chain(&one) } else { one };
    if accepts(flag, "none") { format!("{pattern}|none") } else { pattern }
}

/// A name for the flag's kind of value, and its schema. Any value may be null, or in a list.
fn definition(flag: &Flag) -> (String, Value) {
    if flag.support == Support::LocalOnly {
        let hint = "Never taken from the cluster; give it in the chart's args.";
        return ("only-in-args".into(), json!({ "type": "null", "description": hint }));
    }
    let spelling = Spelling::of(flag);
    let mut schema = spelling.schema(&["null", "array"]);
    schema["items"] = spelling.schema(&[]);
    if matches!(flag.arity, Arity::List | Arity::Chain) {
        return (format!("{}-list", spelling.name), schema);
    }
    schema["maxItems"] = json!(1);
    (spelling.name, schema)
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

pub fn definitions() -> Value {
    let mut definitions: Map<String, Value> = Flag::all().map(definition).collect();
    definitions.insert("headroom".into(), headroom());
    definitions.into()
}

/// A key may begin with dashes, and have `_` in place of `-`.
pub fn schema() -> Value {
    let key = |flag: &Flag| format!("^-*{}$", flag.name.replace('-', "[-_]"));
    let flags: Map<String, Value> =
        Flag::all().map(|flag| (key(flag), reference(&definition(flag).0))).collect();
    json!({
        "type": "object",
        "additionalProperties": false,
        "properties": { "groups": { "type": ["array", "null"], "items": group() } },
        "patternProperties": flags,
    })
}

/// The keys of a mapping, from its refusal of another key.
fn mapping<T: DeserializeOwned>(schema_of: impl Fn(&str) -> Value) -> Value {
    let refusal = serde_json::from_value::<T>(json!({ "?": 0 })).err().unwrap().to_string();
    let keys = captures("`([a-z-]+)`", &refusal);
    assert!(!keys.is_empty(), "{refusal}");
    let properties: Map<String, Value> =
        keys.into_iter().map(|key| (key.clone(), schema_of(&key))).collect();
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

/// Unlike a flag's, a switch in `groups` may take only a bare true or false.
fn takes_quoted_switch(key: &str) -> bool {
    serde_json::from_value::<GroupRule>(json!({ "match": "web", key: "true" })).is_ok()
}

fn bare_switch() -> Value {
    json!({ "type": ["boolean", "null"] })
}

fn group() -> Value {
    let mut group = mapping::<GroupRule>(|key| match (key, Flag::named(key)) {
        (GroupRule::PATTERN_KEY, _) => Spelling::any().schema(&[]),
        ("hourly-price", _) => Spelling::number().schema(&["null"]),
        ("headroom", _) => reference("headroom"),
        ("schedules", _) => json!({ "type": ["array", "null"], "items": schedule() }),
        (_, Some(flag)) if flag.arity == Arity::Switch && !takes_quoted_switch(key) => {
            bare_switch()
        }
        (_, Some(flag)) if flag.arity == Arity::Single => Spelling::of(flag).schema(&["null"]),
        (_, Some(flag)) => reference(&definition(flag).0),
        // A key that is no flag is known by name only, until it gets a line above.
        (_, None) => json!({}),
    });
    group["required"] = json!([GroupRule::PATTERN_KEY]);
    group
}

fn schedule() -> Value {
    let day = " *(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]* *";
    let days = Spelling::text("days", chain(&format!("{day}([-–]{day})?")));
    mapping::<Schedule>(|key| match key {
        "days" => {
            let mut schema = days.schema(&["null", "array"]);
            schema["items"] = days.schema(&[]);
            schema
        }
        "from" | "to" => {
            Spelling::text("time", "([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00").schema(&["null"])
        }
        "timezone" => json!({ "type": ["string", "null"] }),
        "min" | "max" => json!({ "type": ["integer", "null"], "minimum": 0 }),
        "headroom" => reference("headroom"),
        "drain" => bare_switch(),
        _ => json!({}),
    })
}

fn headroom() -> Value {
    let quantity = Spelling::text("quantity", format!("{NUMBER}([numkMGTPE]|[KMGTPE]i)?"));
    let percent = Spelling::text("percent", format!("{NUMBER}%*")).or(&["number"], 0, 1000);
    json!({
        "type": ["object", "null"],
        "additionalProperties": false,
        "properties": {
            "nodes": Spelling::count().schema(&[]),
            "percent": percent.schema(&[]),
            "pods": Spelling::count().schema(&[]),
        },
        "patternProperties": {
            "^(cpu|memory|ephemeral-storage)$|^hugepages-|/": quantity.or(&["number"], 0, None).schema(&[]),
        },
    })
}
