//! Devices as a person describes those of a group's nodes.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Amount, Amounts, Device, DeviceAttribute, DeviceCapacity, DevicePool};

/// So many devices that are alike.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
pub struct DeviceSpec {
    driver: String,
    count: u32,
    device: Device,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Fields {
    driver: String,
    count: u32,
    #[serde(default)]
    attributes: BTreeMap<String, Value>,
    #[serde(default)]
    capacity: Amounts,
    #[serde(default)]
    allow_multiple_allocations: bool,
}

impl DeviceSpec {
    /// Far above what any machine has.
    pub const MOST_DEVICES: u32 = 1024;

    /// GPUs of which nothing more is known.
    pub fn gpus(driver: &str, count: u32) -> Result<Self, String> {
        Self::try_from(Fields {
            driver: driver.to_owned(),
            count,
            attributes: [("type".to_owned(), json!("gpu"))].into(),
            capacity: Amounts::new(),
            allow_multiple_allocations: false,
        })
    }

    pub fn driver(&self) -> &str {
        &self.driver
    }

    /// One pool for each driver, in the order of their names.
    pub fn pools(specs: &[Self], pool_name: &str) -> Vec<DevicePool> {
        let mut by_driver: BTreeMap<&String, Vec<Device>> = BTreeMap::new();
        for spec in specs {
            let devices = by_driver.entry(&spec.driver).or_default();
            let end = (devices.len() + spec.count as usize).min(Self::MOST_DEVICES as usize);
            for serial in devices.len()..end {
                devices.push(Device { name: format!("device-{serial}"), ..spec.device.clone() });
            }
        }
        let pool = |(driver, devices): (&String, _)| DevicePool {
            driver: driver.clone(),
            name: pool_name.to_owned(),
            devices,
            ..DevicePool::default()
        };
        by_driver.into_iter().map(pool).collect()
    }
}

impl TryFrom<Fields> for DeviceSpec {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Self, String> {
        let Fields { driver, count, allow_multiple_allocations, .. } = fields;
        if driver.is_empty() || driver.contains(['/', ' ']) {
            return Err(format!("{driver:?} is not a driver's name, such as gpu.nvidia.com"));
        }
        if !(1..=Self::MOST_DEVICES).contains(&count) {
            return Err(format!("the count of devices must be from 1 to {}", Self::MOST_DEVICES));
        }
        let mut device = Device { allow_multiple_allocations, ..Device::default() };
        for (name, value) in fields.attributes {
            let attribute = attribute(&value).ok_or(format!(
                "the attribute {name} is {value}; write text, a whole number, true, false or {{version: 1.2.3}}"
            ))?;
            device.attributes.insert(name, attribute);
        }
        for (name, value) in fields.capacity {
            if value < Amount::ZERO {
                return Err(format!("the capacity {name} is negative"));
            }
            device.capacity.insert(name, DeviceCapacity { value, policy: None });
        }
        Ok(Self { driver, count, device })
    }
}

fn attribute(value: &Value) -> Option<DeviceAttribute> {
    match value {
        Value::Bool(value) => Some(DeviceAttribute::Bool(*value)),
        Value::Number(number) => number.as_i64().map(DeviceAttribute::Int),
        Value::String(text) => Some(DeviceAttribute::String(text.clone())),
        Value::Object(fields) if fields.len() == 1 => {
            let text = fields.get("version")?.as_str()?;
            semver::Version::parse(text).ok().map(|_| DeviceAttribute::Version(text.to_owned()))
        }
        _ => None,
    }
}

impl From<DeviceSpec> for Fields {
    fn from(DeviceSpec { driver, count, device }: DeviceSpec) -> Self {
        let plain = |attribute| match attribute {
            DeviceAttribute::Int(number) => json!(number),
            DeviceAttribute::Bool(value) => json!(value),
            DeviceAttribute::String(text) => json!(text),
            other => json!(other),
        };
        Self {
            driver,
            count,
            attributes: device.attributes.into_iter().map(|(name, it)| (name, plain(it))).collect(),
            capacity: device.capacity.into_iter().map(|(name, it)| (name, it.value)).collect(),
            allow_multiple_allocations: device.allow_multiple_allocations,
        }
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.count, self.driver)
    }
}
