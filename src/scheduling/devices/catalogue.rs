//! Classes and claim specs, made ready for the search when they are first needed.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::cel::SelectorError;
use super::failure::Fault;
use super::selectors::DeviceSelector;
use crate::model::{ClaimSpec, Device, DeviceConstraint, DeviceCount, DeviceObjects, ExactRequest};
use crate::scheduling::Steps;

/// Kubernetes' limit for one claim.
pub(super) const MOST_DEVICES: usize = 32;
/// Every class serves the extended resource of this prefix and its name.
const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
const STEPS_TO_COMPILE: u64 = 2_000;

static PLAIN: LazyLock<ExactRequest> = LazyLock::new(ExactRequest::default);

pub(super) struct Catalogue<'a> {
    pub objects: &'a DeviceObjects,
    /// By extended resource: the class that serves it.
    serving: FxHashMap<&'a str, &'a str>,
    selectors: RefCell<FxHashMap<&'a str, Rc<DeviceSelector<'a>>>>,
    specs: RefCell<FxHashMap<&'a ClaimSpec, Prepared<'a>>>,
    extended_specs: RefCell<FxHashMap<(&'a str, i64), Prepared<'a>>>,
}

type Prepared<'a> = Result<Rc<Spec<'a>>, Fault<'a>>;

pub(super) struct Spec<'a> {
    /// The alternatives of each request. No list is empty.
    pub requests: Vec<Vec<Alternative<'a>>>,
    pub constraints: &'a [DeviceConstraint],
    /// The real pools with a device on which one of its selectors fails.
    pub failing_pools: OnceCell<Vec<(usize, SelectorError)>>,
}

pub(super) struct Alternative<'a> {
    pub request: &'a str,
    pub class: &'a str,
    pub count: DeviceCount,
    pub exact: &'a ExactRequest,
    /// The class's come first, and so keep the request's from other drivers' devices.
    selectors: Vec<Rc<DeviceSelector<'a>>>,
    /// By the device's address, which all new nodes of a group share.
    selected: RefCell<FxHashMap<*const Device, bool>>,
}

impl<'a> Catalogue<'a> {
    pub fn new(objects: &'a DeviceObjects) -> Self {
        // Of two classes for one resource the newer wins, and then the first by name.
        let mut classes: Vec<_> = objects.classes.iter().collect();
        classes.sort_by_key(|(name, class)| (class.created, Reverse(*name)));
        let serving = classes
            .into_iter()
            .filter_map(|(name, class)| Some((class.extended_resource.as_deref()?, name.as_str())));
        Self {
            objects,
            serving: serving.collect(),
            selectors: RefCell::default(),
            specs: RefCell::default(),
            extended_specs: RefCell::default(),
        }
    }

    pub fn class_serving(&self, resource: &str) -> Option<&'a str> {
        match resource.strip_prefix(CLASS_RESOURCE_PREFIX) {
            Some(name) => self.objects.classes.get_key_value(name).map(|(name, _)| name.as_str()),
            None => self.serving.get(resource).copied(),
        }
    }

    /// Equal specs give the same value.
    pub fn spec(&self, spec: &'a ClaimSpec, steps: &Steps) -> Prepared<'a> {
        self.specs.borrow_mut().entry(spec).or_insert_with(|| self.prepare(spec, steps)).clone()
    }

    /// The claim that the scheduler would make for an extended resource.
    pub fn extended_spec(&self, class: &'a str, count: i64, steps: &Steps) -> Prepared<'a> {
        let prepare = || {
            let count = DeviceCount::Exactly(count.unsigned_abs());
            let only = Alternative { count, ..self.alternative("", class, &PLAIN, steps)? };
            Spec::new(vec![vec![only]], &[])
        };
        self.extended_specs.borrow_mut().entry((class, count)).or_insert_with(prepare).clone()
    }

    fn prepare(&self, spec: &'a ClaimSpec, steps: &Steps) -> Prepared<'a> {
        if let Some(fault) = &spec.fault {
            return Err(Fault::Malformed(fault));
        }
        let mut requests = Vec::new();
        for request in &spec.requests {
            let prepare =
                |it: &'a ExactRequest| self.alternative(&request.name, &it.class, it, steps);
            requests.push(request.alternatives.iter().map(prepare).collect::<Result<_, _>>()?);
        }
        Spec::new(requests, &spec.constraints)
    }

    fn alternative(
        &self,
        request: &'a str,
        class: &'a str,
        exact: &'a ExactRequest,
        steps: &Steps,
    ) -> Result<Alternative<'a>, Fault<'a>> {
        let of_class = &self.objects.classes.get(class).ok_or(Fault::NoClass(class))?.selectors;
        let selectors = of_class.iter().chain(&exact.selectors).map(|it| self.selector(it, steps));
        Ok(Alternative {
            request,
            class,
            count: exact.count,
            exact,
            selectors: selectors.collect::<Result<_, _>>().map_err(Fault::Selector)?,
            selected: RefCell::default(),
        })
    }

    fn selector(
        &self,
        text: &'a str,
        steps: &Steps,
    ) -> Result<Rc<DeviceSelector<'a>>, SelectorError> {
        if let Some(known) = self.selectors.borrow().get(text) {
            return Ok(known.clone());
        }
        steps.take(STEPS_TO_COMPILE);
        let selector = Rc::new(DeviceSelector::compile(text)?);
        self.selectors.borrow_mut().insert(text, selector.clone());
        Ok(selector)
    }
}

impl<'a> Spec<'a> {
    fn new(
        requests: Vec<Vec<Alternative<'a>>>,
        constraints: &'a [DeviceConstraint],
    ) -> Prepared<'a> {
        if requests.iter().any(Vec::is_empty) {
            return Err(Fault::Malformed("has a request with neither exactly nor firstAvailable"));
        }
        let spec = Self { requests, constraints, failing_pools: OnceCell::new() };
        if spec.fewest_devices() > MOST_DEVICES as u64 {
            return Err(Fault::TooManyDevices);
        }
        Ok(Rc::new(spec))
    }

    pub fn fewest_devices(&self) -> u64 {
        let fewest = |request: &Vec<Alternative>| request.iter().map(Alternative::fewest).min();
        self.requests.iter().filter_map(fewest).fold(0, u64::saturating_add)
    }
}

impl<'a> Alternative<'a> {
    pub fn fewest(&self) -> u64 {
        match self.count {
            DeviceCount::Exactly(count) => count.max(1),
            DeviceCount::All => 1,
        }
    }

    /// Like [`Self::evaluate`], for a device that is likely to be asked about again.
    pub fn selects(
        &self,
        driver: &'a str,
        device: &'a Device,
        steps: &Steps,
    ) -> Result<bool, SelectorError> {
        if let Some(known) = self.selected.borrow().get(&std::ptr::from_ref(device)) {
            return Ok(*known);
        }
        let is_selected = self.evaluate(driver, device, steps)?;
        self.selected.borrow_mut().insert(device, is_selected);
        Ok(is_selected)
    }

    pub fn evaluate(
        &self,
        driver: &'a str,
        device: &'a Device,
        steps: &Steps,
    ) -> Result<bool, SelectorError> {
        for selector in &self.selectors {
            if !selector.matches(driver, device, steps)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
