//! Kubernetes' CEL functions for quantities and semantic versions.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::extractors::{Arguments, This};
use cel::objects::Opaque;
use cel::{Context, DeclarationError, ExecutionError, Value};

use crate::model::Amount;

type Outcome = Result<Value, ExecutionError>;
type Comparison = fn(Ordering) -> Value;
/// Nothing for a value that has no such property.
type Property = fn(&Value) -> Option<Value>;

#[derive(Debug, PartialEq, Eq)]
struct Quantity(Amount);

/// Without build metadata, which no comparison looks at.
#[derive(Debug, PartialEq, Eq)]
struct Semver(semver::Version);

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

impl Opaque for Semver {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

pub(super) fn quantity(amount: Amount) -> Value {
    Value::Opaque(Arc::new(Quantity(amount)))
}

pub(super) fn version(text: &str) -> Option<Value> {
    let version = semver::Version::parse(text).ok()?;
    let version = semver::Version { build: semver::BuildMetadata::EMPTY, ..version };
    Some(Value::Opaque(Arc::new(Semver(version))))
}

pub(super) fn declare(context: &mut Context) -> Result<(), DeclarationError> {
    context.add_function("quantity", |text: Arc<String>| -> Outcome {
        let amount = text.parse();
        amount.map(quantity).map_err(|error| ExecutionError::function_error("quantity", error))
    })?;
    context.add_function("isQuantity", |text: Arc<String>| text.parse::<Amount>().is_ok())?;
    context.add_function("semver", |Arguments(arguments): Arguments| -> Outcome {
        parse_version(&arguments).ok_or_else(|| wrong("semver", "a version like 1.2.3"))
    })?;
    context.add_function("isSemver", |Arguments(arguments): Arguments| {
        parse_version(&arguments).is_some()
    })?;

    let comparisons: [(_, Comparison); 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isGreaterThan", |order| order.is_gt().into()),
        ("isLessThan", |order| order.is_lt().into()),
    ];
    for (name, result) in comparisons {
        context.add_function(name, move |This(this): This<Value>, other: Value| -> Outcome {
            let order = compare(&this, &other);
            order.map(result).ok_or_else(|| wrong(name, "two quantities or two versions"))
        })?;
    }
    let sums: [(_, fn(_, _) -> Amount); 2] = [("add", |a, b| a + b), ("sub", |a, b| a - b)];
    for (name, result) in sums {
        context.add_function(name, move |This(this): This<Value>, other: Value| -> Outcome {
            let other = match other {
                Value::Int(units) => Some(Amount::whole(units)),
                other => amount_of(&other),
            };
            let sum = amount_of(&this).zip(other).map(|(a, b)| quantity(result(a, b)));
            sum.ok_or_else(|| wrong(name, "quantities"))
        })?;
    }
    let properties: [(_, Property); 7] = [
        ("sign", |it| Some(Value::Int(amount_of(it)?.cmp(&Amount::ZERO) as i64))),
        ("isInteger", |it| Some(amount_of(it)?.as_whole().is_some().into())),
        ("asInteger", |it| Some(amount_of(it)?.as_whole()?.into())),
        ("asApproximateFloat", |it| Some(amount_of(it)?.as_f64().into())),
        ("major", |it| Some(Value::Int(version_of(it)?.major.try_into().ok()?))),
        ("minor", |it| Some(Value::Int(version_of(it)?.minor.try_into().ok()?))),
        ("patch", |it| Some(Value::Int(version_of(it)?.patch.try_into().ok()?))),
    ];
    for (name, property) in properties {
        context.add_function(name, move |This(this): This<Value>| -> Outcome {
            property(&this).ok_or_else(|| wrong(name, "another kind of value"))
        })?;
    }
    Ok(())
}

fn wrong(function: &str, expected: &str) -> ExecutionError {
    ExecutionError::function_error(function, format!("it takes {expected}"))
}

fn amount_of(value: &Value) -> Option<Amount> {
    let Value::Opaque(value) = value else { return None };
    value.downcast_ref::<Quantity>().map(|quantity| quantity.0)
}

fn version_of(value: &Value) -> Option<&semver::Version> {
    let Value::Opaque(value) = value else { return None };
    value.downcast_ref::<Semver>().map(|version| &version.0)
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match amount_of(a) {
        Some(amount) => Some(amount.cmp(&amount_of(b)?)),
        None => Some(version_of(a)?.cmp(version_of(b)?)),
    }
}

/// With a second argument of `true`, forms such as `v1.02` are accepted.
fn parse_version(arguments: &[Value]) -> Option<Value> {
    match arguments {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => version(text),
        [Value::String(text), Value::Bool(true)] => {
            let text = text.strip_prefix('v').unwrap_or(text);
            let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
            let numbers: Option<Vec<u64>> = numbers.split('.').map(|it| it.parse().ok()).collect();
            match (numbers?.as_slice(), rest) {
                ([major], "") => version(&format!("{major}.0.0")),
                ([major, minor], "") => version(&format!("{major}.{minor}.0")),
                ([major, minor, patch], _) => version(&format!("{major}.{minor}.{patch}{rest}")),
                _ => None,
            }
        }
        _ => None,
    }
}
