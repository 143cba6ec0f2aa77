//! The subscription's quotas, and what each group draws on them.

use std::collections::BTreeMap;

use super::Azure;
use super::objects::Usage;
use crate::model::Quota;
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::Fallible;

impl Azure {
    pub(super) async fn read_quotas(&self) -> Fallible<Vec<Quota>> {
        // By location and the quota's name: each group, what a VM of it uses, and its VMs yet to be
        // made.
        let mut draws = BTreeMap::<String, BTreeMap<String, Vec<(String, i64, i64)>>>::new();
        for reading in self.readings.borrow().values() {
            let backing = &reading.source.backing;
            let Ok(size) = self.size(&reading.location, backing) else { continue };
            // Azure alone knows how much of a reservation is left, and which VMs of a priority mix
            // will be spot.
            if backing.is_reserved()
                || backing.set().is_some_and(|set| set.properties.priority_mix_policy.is_some())
            {
                continue;
            }
            let cores = i64::from(size.quota_cores);
            let quotas = if backing.is_spot() {
                vec![("lowPriorityCores", cores)]
            } else {
                vec![(size.family.as_str(), cores), ("cores", cores), ("virtualMachines", 1)]
            };
            let unmade = reading.target().saturating_sub(reading.filled_capacity());
            for (name, cost) in quotas {
                let groups = draws
                    .entry(reading.location.clone())
                    .or_default()
                    .entry(name.to_owned())
                    .or_default();
                groups.push((reading.source.id.clone(), cost, unmade.into()));
            }
        }
        let mut quotas = Vec::new();
        for (location, draws) in draws {
            let what = format!("read the quotas of {location}");
            let usages = self
                .arm
                .list::<Usage>(&what, &self.place.usages(&location), TimeoutClass::Short)
                .await?;
            for (name, groups) in draws {
                let Some(usage) = usages.iter().flatten().find(|usage| usage.name.value.is(&name))
                else {
                    continue;
                };
                let promised: i64 = groups.iter().map(|(_, cost, unmade)| cost * unmade).sum();
                let (used, limit) = (usage.current_value, usage.limit);
                quotas.push(Quota {
                    description: format!("the quota {name} in {location} ({used} of {limit} used)"),
                    left: limit.saturating_sub(used).saturating_sub(promised),
                    costs: groups.into_iter().map(|(id, cost, _)| (id, cost)).collect(),
                });
            }
        }
        Ok(quotas)
    }
}
