//! Reads and adapts the syntax tree of a selector.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, MapExpr, operators};

/// Takes a value and a fee, counts both toward the cost, and returns the value. No selector can
/// spell this name.
pub(super) const CHARGE: &str = "@charge";

/// With these a short expression could make a value of any size.
const GROWING: [&str; 8] =
    [operators::ADD, "replace", "join", "format", "split", "flatten", "range", "quote"];
/// These take far longer than the size of their result shows.
const SLOW: [&str; 6] = ["matches", "contains", "equivalent", "intersects", "distinct", "sort"];
const SLOW_FEE: u64 = 5_000;

/// The attributes and capacities that the expression names. Nothing if it can reach others too.
pub(super) fn names_read(tree: &mut IdedExpr) -> Option<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    collect_names(&mut tree.expr, &mut names).then_some(names)
}

fn collect_names(expr: &mut Expr, names: &mut BTreeSet<String>) -> bool {
    if let Some((operand, name)) = as_lookup(expr) {
        if is_device(operand) && ["driver", "allowMultipleAllocations"].contains(&name) {
            return true;
        }
        if as_lookup(operand).is_some_and(|(domains, _)| is_domains(domains)) {
            names.insert(name.to_owned());
            return true;
        }
    }
    !is_device(expr) && children(expr).into_iter().all(|it| collect_names(&mut it.expr, names))
}

/// Makes an unknown domain an empty map, as in Kubernetes, and has costly steps charged.
pub(super) fn prepare(tree: &mut IdedExpr) {
    for child in children(&mut tree.expr) {
        prepare(child);
    }
    let fee = match &mut tree.expr {
        Expr::Call(call)
            if call.func_name == operators::INDEX
                && call.args.first().is_some_and(|operand| is_domains(&operand.expr)) =>
        {
            call.func_name = operators::OPT_INDEX.into();
            let target = Some(Box::new(std::mem::take(tree)));
            let args = vec![node(Expr::Map(MapExpr::default()))];
            tree.expr = Expr::Call(CallExpr { func_name: "orValue".into(), target, args });
            return;
        }
        Expr::Call(call) if SLOW.contains(&call.func_name.as_str()) => SLOW_FEE,
        Expr::Call(call) if GROWING.contains(&call.func_name.as_str()) => 0,
        Expr::List(list) if list.elements.iter().any(|it| !matches!(it.expr, Expr::Literal(_))) => {
            0
        }
        Expr::Map(map) if !map.entries.is_empty() => 0,
        Expr::Comprehension(_) => 0,
        _ => return,
    };
    let args = vec![std::mem::take(tree), node(Expr::Literal(LiteralValue::UInt(fee.into())))];
    tree.expr = Expr::Call(CallExpr { func_name: CHARGE.into(), target: None, args });
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn is_device(expr: &Expr) -> bool {
    matches!(expr, Expr::Ident(name) if name.trim_start_matches('.') == "device")
}

/// `device.attributes` or `device.capacity`.
fn is_domains(expr: &Expr) -> bool {
    matches!(as_lookup(expr), Some((operand, "attributes" | "capacity")) if is_device(operand))
}

/// The operand and the name of `a.name`, `a["name"]` and their optional forms.
fn as_lookup(expr: &Expr) -> Option<(&Expr, &str)> {
    const LOOKUPS: [&str; 3] = [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT];
    match expr {
        Expr::Select(select) => Some((&select.operand.expr, &select.field)),
        Expr::Call(call) if LOOKUPS.contains(&call.func_name.as_str()) => match &call.args[..] {
            [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }] => {
                Some((&operand.expr, name.inner()))
            }
            _ => None,
        },
        _ => None,
    }
}

fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    fn of_entry(entry: &mut EntryExpr) -> Vec<&mut IdedExpr> {
        match entry {
            EntryExpr::StructField(field) => vec![&mut field.value],
            EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        }
    }
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(it) => vec![
            &mut it.iter_range,
            &mut it.accu_init,
            &mut it.loop_cond,
            &mut it.loop_step,
            &mut it.result,
        ],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => map.entries.iter_mut().flat_map(|it| of_entry(&mut it.expr)).collect(),
        Expr::Struct(it) => it.entries.iter_mut().flat_map(|it| of_entry(&mut it.expr)).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}
