//! Which devices a selector matches. Devices that it cannot tell apart are evaluated once.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cel::{Expression, SelectorError};
use crate::model::{Amount, Device, DeviceAttribute};
use crate::scheduling::Steps;

const STEPS_TO_EVALUATE: u64 = 100;

pub(super) struct DeviceSelector<'a> {
    expression: Rc<Expression>,
    answers: RefCell<FxHashMap<View<'a>, Result<bool, SelectorError>>>,
}

/// All that an expression can see of a device.
#[derive(PartialEq, Eq, Hash)]
struct View<'a> {
    driver: &'a str,
    allow_multiple_allocations: bool,
    attributes: Vec<(&'a String, &'a DeviceAttribute)>,
    capacity: Vec<(&'a String, Amount)>,
}

impl<'a> DeviceSelector<'a> {
    pub fn compile(text: &str) -> Result<Self, SelectorError> {
        Ok(Self { expression: Expression::compile(text)?, answers: RefCell::default() })
    }

    pub fn matches(
        &self,
        driver: &'a str,
        device: &'a Device,
        steps: &Steps,
    ) -> Result<bool, SelectorError> {
        let capacity = device.capacity.iter().map(|(name, capacity)| (name, capacity.value));
        let view = View {
            driver,
            allow_multiple_allocations: device.allow_multiple_allocations,
            attributes: device.attributes.iter().filter(|it| self.expression.reads(it.0)).collect(),
            capacity: capacity.filter(|it| self.expression.reads(it.0)).collect(),
        };
        let evaluate = || {
            let (answer, cost) = self.expression.matches(driver, device);
            steps.take(STEPS_TO_EVALUATE + cost / 8);
            answer
        };
        self.answers.borrow_mut().entry(view).or_insert_with(evaluate).clone()
    }
}
