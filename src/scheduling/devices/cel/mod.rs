//! Evaluates the CEL expression of a device selector, within limits.

mod depth;
mod functions;
mod rewrite;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cel::extensions::{self, Lists};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions, Value};
use rustc_hash::FxHashMap;

use crate::model::{Device, DeviceAttribute};

/// Kubernetes' own limit.
const LONGEST_EXPRESSION: usize = 10 * 1024;
const MOST_ITERATIONS: u64 = 10_000;
/// In bytes of text and items of lists.
const LARGEST_VALUE: u64 = 2_048;
const MOST_COST: u64 = 1_000_000;
const MOST_KEPT: usize = 4_096;

pub(super) struct Expression {
    tree: IdedExpr,
    /// The attributes and capacities that it can read, without their domains. Absent for any.
    names: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SelectorError {
    /// The scheduler fails on it too.
    Invalid(Rc<str>),
    /// The scheduler may well have an answer.
    NotSimulated(Rc<str>),
}

type Compiled = Result<Rc<Expression>, SelectorError>;

struct Interpreter {
    env: Arc<Env>,
    functions: Context<'static, 'static>,
    /// Of the evaluation under way.
    cost: Arc<AtomicU64>,
    /// Parsing is slow, and a process may plan many times.
    compiled: RefCell<FxHashMap<String, Compiled>>,
}

thread_local! {
    static INTERPRETER: Interpreter = Interpreter::new().expect("no function is declared twice");
}

impl Interpreter {
    fn new() -> Result<Self, DeclarationError> {
        let mut env = Env::stdlib().with_optional_support(true);
        env.add_library(Lists::default().with_max_range_size(LARGEST_VALUE as usize))?;
        extensions::bindings(&mut env)?;
        extensions::strings(&mut env)?;
        extensions::sets(&mut env)?;
        extensions::two_var_comprehensions(&mut env)?;
        env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
        let (env, cost) = (Arc::new(env), Arc::new(AtomicU64::new(0)));
        let mut functions = Context::with_env(env.clone());
        functions::declare(&mut functions)?;
        let spent = cost.clone();
        functions.add_function(rewrite::CHARGE, move |value: Value, fee: u64| {
            let size = size_of(&value);
            let cost = if size > LARGEST_VALUE { MOST_COST + 1 } else { size + fee };
            if spent.fetch_add(cost, Ordering::Relaxed) + cost > MOST_COST {
                return Err(ExecutionError::Interrupted);
            }
            Ok(value)
        })?;
        Ok(Self { env, functions, cost, compiled: RefCell::default() })
    }

    fn parse(&self, text: &str) -> Compiled {
        if text.len() > LONGEST_EXPRESSION {
            return Err(SelectorError::Invalid("it is longer than 10 KiB".into()));
        }
        if depth::is_too_deep(text) {
            return Err(SelectorError::NotSimulated("it is nested too deeply".into()));
        }
        let mut tree = self.env.parser().max_recursion_depth(depth::DEEPEST).parse(text).map_err(
            |errors| {
                let first = errors.to_string();
                let first = first.lines().next().unwrap_or_default().replace("ERROR: <input>:", "");
                SelectorError::NotSimulated(format!("it cannot be parsed at {first:.200}").into())
            },
        )?;
        let names = rewrite::names_read(&mut tree);
        rewrite::prepare(&mut tree);
        Ok(Rc::new(Expression { tree, names }))
    }
}

impl Expression {
    pub fn compile(text: &str) -> Compiled {
        INTERPRETER.with(|interpreter| {
            let mut compiled = interpreter.compiled.borrow_mut();
            if compiled.len() >= MOST_KEPT {
                compiled.clear();
            }
            compiled.entry(text.to_owned()).or_insert_with(|| interpreter.parse(text)).clone()
        })
    }

    /// Whether its answer may depend on this attribute or capacity.
    pub fn reads(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(split(name, "").1))
    }

    /// Also returns what the evaluation cost, in bytes and items that it made.
    pub fn matches(&self, driver: &str, device: &Device) -> (Result<bool, SelectorError>, u64) {
        let device = match self.variable(driver, device) {
            Ok(device) => device,
            Err(error) => return (Err(error), 0),
        };
        INTERPRETER.with(|interpreter| {
            interpreter.cost.store(0, Ordering::Relaxed);
            let mut scope = interpreter.functions.new_inner_scope();
            scope.add_variable_from_value("device", device);
            let result = scope.resolve(&self.tree);
            (answer(result), interpreter.cost.load(Ordering::Relaxed))
        })
    }

    fn variable(&self, driver: &str, device: &Device) -> Result<Value, SelectorError> {
        let (mut attributes, mut capacity) = (Domains::new(), Domains::new());
        let insert = |domains: &mut Domains, name: &str, value: Value| {
            let (domain, name) = split(name, driver);
            domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
        };
        for (name, attribute) in &device.attributes {
            // Which domains there are can be asked without naming an attribute.
            let value = if self.reads(name) { value_of(name, attribute)? } else { Value::Null };
            insert(&mut attributes, name, value);
        }
        for (name, amount) in &device.capacity {
            insert(&mut capacity, name, functions::quantity(amount.value));
        }
        Ok(Value::from(HashMap::from([
            ("driver", Value::from(driver)),
            ("allowMultipleAllocations", device.allow_multiple_allocations.into()),
            ("attributes", attributes.into()),
            ("capacity", capacity.into()),
        ])))
    }
}

type Domains = HashMap<String, HashMap<String, Value>>;

/// The domain and the rest of a name.
fn split<'n>(name: &'n str, driver: &'n str) -> (&'n str, &'n str) {
    name.split_once('/').unwrap_or((driver, name))
}

fn value_of(name: &str, attribute: &DeviceAttribute) -> Result<Value, SelectorError> {
    match attribute {
        DeviceAttribute::Int(number) => Ok((*number).into()),
        DeviceAttribute::Bool(value) => Ok((*value).into()),
        DeviceAttribute::String(text) => Ok(text.as_str().into()),
        DeviceAttribute::Version(text) => functions::version(text).ok_or_else(|| {
            SelectorError::Invalid(format!("the attribute {name} is not a version").into())
        }),
        DeviceAttribute::Unknown => Err(SelectorError::NotSimulated(
            format!("the attribute {name} is a list, or of an unknown type").into(),
        )),
    }
}

fn answer(result: Result<Value, ExecutionError>) -> Result<bool, SelectorError> {
    use SelectorError::{Invalid, NotSimulated};
    match result {
        Ok(Value::Bool(matches)) => Ok(matches),
        Ok(_) => Err(Invalid("its result is not true or false".into())),
        Err(ExecutionError::NoSuchKey(name)) => {
            Err(Invalid(format!("a device has no attribute or capacity {name:.100}").into()))
        }
        Err(ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. }) => {
            Err(NotSimulated("it takes too much work".into()))
        }
        Err(ExecutionError::UndeclaredReference(name)) => {
            Err(NotSimulated(format!("{name:.100} is not known").into()))
        }
        Err(ExecutionError::NoSuchOverload(error)) => Err(NotSimulated(error.to_string().into())),
        Err(error) => Err(Invalid(format!("{:.200}", error.to_string()).into())),
    }
}

fn size_of(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => text.len() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::List(items) => items.iter().map(size_of).sum(),
        Value::Map(map) => map.map.values().map(size_of).sum(),
        Value::Opaque(other) => other
            .downcast_ref::<cel::objects::OptionalValue>()
            .and_then(|optional| optional.value())
            .map_or(0, size_of),
        _ => 0,
    }
}

impl fmt::Display for SelectorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(cause) => write!(f, "has a selector that fails: {cause}"),
            Self::NotSimulated(cause) => write!(f, "has a selector that is not simulated: {cause}"),
        }
    }
}
