//! `--expander=price`: adds a mix of groups where that is cheaper than going group by group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bin_packing::{self, Bin, BinType, PodClass};
use super::shortlist::FEW_GROUPS;
use super::{Estimator, NewNodes, Packing, Queue, Ranking};
use crate::model::{DevicePool, PODS, Price, Spread, is_accelerator};
use crate::scheduling::{ClusterSnapshot, Room, Slot, is_one_per_node};

/// With more sizes of pod than this, near sizes are searched as one.
const MOST_CLASSES: usize = 24;
/// How many sizes are told apart between one amount and its double, ever more coarsely.
const STEPS_PER_DOUBLING: [f64; 6] = [1e9, 8.0, 4.0, 2.0, 1.0, 0.5];
/// Among many groups, only so many of the cheapest machine types are tried over zones.
const MOST_BALANCED_TRIES: usize = 4;

/// Stands for claimed devices among the resources. The filters then check each pod's own.
const DEVICES: &str = "claimed devices";

/// The nodes that the search would add.
#[derive(Default)]
struct Mix {
    bins: Vec<Bin>,
    /// By class: its pod groups.
    members: Vec<Vec<usize>>,
}

/// What is added before the rest is packed group by group.
enum FirstStep {
    Nothing,
    Mix(Mix),
    /// From these groups in turn.
    Balanced(Vec<usize>),
}

/// Lower is better: pods left pending, by falling priority, and then cost.
type Score = (Vec<usize>, Price);

impl<'a> Estimator<'_, 'a> {
    /// Packs all that these groups can take. Going group by group is tried too, so the mix never
    /// costs more.
    pub(super) fn expand_cheapest(&mut self, priced: &[usize], cluster: &mut ClusterSnapshot<'a>) {
        let start = cluster.checkpoint();
        let attempt = |step: &FirstStep, cluster: &mut ClusterSnapshot<'a>| {
            cluster.roll_back(start);
            let mut attempt = self.clone();
            match step {
                FirstStep::Nothing => {}
                FirstStep::Mix(mix) => attempt.add_mix(mix, priced, cluster),
                FirstStep::Balanced(groups) => {
                    let order =
                        self.groups[groups[0]].queue.order(self.pods, &self.placements.unplaced);
                    while attempt.expand(groups, &order, cluster) {}
                }
            }
            let mut ranking = Ranking::default();
            while let Some(best) = attempt.best_option(priced, &mut ranking, cluster) {
                attempt.expand_with_similar(best.position, cluster);
            }
            attempt
        };
        // Of equals the later wins, and the last need not be made again.
        let mut steps = vec![FirstStep::Mix(self.search(priced, cluster))];
        steps.extend(self.same_nodes_over_zones(priced).into_iter().map(FirstStep::Balanced));
        let scored = steps.iter().rev().map(|step| (attempt(step, cluster).score(), step));
        let best = scored.min_by(|a, b| a.0.cmp(&b.0));
        let plain = attempt(&FirstStep::Nothing, cluster);
        *self = match best {
            Some((score, step)) if score < plain.score() => attempt(step, cluster),
            _ => plain,
        };
    }

    /// Groups of one size and price, where some pod must be spread: alone, each could take only a
    /// few.
    fn same_nodes_over_zones(&self, priced: &[usize]) -> Vec<Vec<usize>> {
        let mut unplaced = self.placements.next_pods(self.pods);
        if !unplaced.any(|(_, pod)| pod.shape.rules.spread.iter().any(Spread::is_wider_than_a_host))
        {
            return Vec::new();
        }
        let mut kinds: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        // A zone that the rule shuts for now is not among `priced`.
        for (position, group) in self.groups.iter().enumerate() {
            kinds
                .entry((self.expander.price(group.group), group.template.node.capacity.milli_cpu))
                .or_default()
                .push(position);
        }
        let mut kinds: Vec<Vec<usize>> = kinds
            .into_values()
            .filter(|kind| kind.len() > 1 && kind.iter().any(|group| priced.contains(group)))
            .collect();
        if self.groups.len() > FEW_GROUPS {
            kinds.sort_by_cached_key(|kind| self.least_cost_per_pod(kind[0]).to_bits());
            kinds.truncate(MOST_BALANCED_TRIES);
        }
        kinds
    }

    /// What the group's nodes cost for each pod that it could take, with no room wasted.
    fn least_cost_per_pod(&self, position: usize) -> f64 {
        let group = &self.groups[position];
        let (mut total, mut pods) = (Room::default(), 0);
        for (pod_group, &unplaced) in self.placements.unplaced.iter().enumerate() {
            if group.takes(pod_group) {
                total.adjust(&self.pods[pod_group].size, unplaced as i64);
                pods += unplaced;
            }
        }
        let nodes = 1.0 / Room::offered_by(&group.template.node).times(&total);
        let price = self.expander.price(group.group).filter(|_| pods > 0);
        price.map_or(f64::MAX, |price| price.as_f64() * nodes / pods as f64)
    }

    fn score(&self) -> Score {
        let mut pending: BTreeMap<Reverse<i32>, usize> = BTreeMap::new();
        for (pod_group, unplaced) in self.pods.iter().zip(&self.placements.unplaced) {
            *pending.entry(Reverse(pod_group.sample().shape.priority)).or_default() += unplaced;
        }
        let cost = self
            .placements
            .new_nodes
            .iter()
            .filter_map(|node| self.expander.price(node.group))
            .sum();
        (pending.into_values().collect(), cost)
    }

    fn search(&self, priced: &[usize], cluster: &ClusterSnapshot<'a>) -> Mix {
        let groups = || priced.iter().map(|group| &self.groups[*group]);
        let sample = |pod_group: usize| self.pods[pod_group].sample();
        let unplaced = &self.placements.unplaced;
        let mut seen = FxHashSet::default();
        let queues = groups().filter(|group| seen.insert(Rc::as_ptr(&group.queue)));
        let queues: Vec<&Queue> = queues.map(|group| &*group.queue).collect();
        let is_wanted = |pod_group: &usize| {
            unplaced[*pod_group] > 0 && queues.iter().any(|queue| queue.takes[*pod_group])
        };
        let wanted: Vec<usize> = (0..self.pods.len()).filter(is_wanted).collect();
        let requested = wanted
            .iter()
            .flat_map(|pod_group| sample(*pod_group).shape.requests.iter().map(|(name, _)| name));
        let claimed = |pod_group: usize| cluster.devices_wanted(sample(pod_group));
        let devices = wanted.iter().any(|pod_group| claimed(*pod_group) > 0).then_some(DEVICES);
        let resources: BTreeSet<&str> = requested.chain([PODS]).chain(devices).collect();
        let needs = |pod_group: usize| {
            resources.iter().map(move |name| match *name {
                PODS => 1.0,
                DEVICES => claimed(pod_group) as f64,
                _ => sample(pod_group).shape.requests.get(name) as f64,
            })
        };
        let classify = |steps: f64| {
            let mut positions = FxHashMap::default();
            let mut members: Vec<Vec<usize>> = Vec::new();
            for &pod_group in &wanted {
                let size = needs(pod_group).map(|need| ((need + 1.0).log2() * steps) as i64);
                let takers = queues.iter().map(|queue| i64::from(queue.takes[pod_group]));
                let key: Vec<i64> = size
                    .chain(takers)
                    .chain([i64::from(is_one_per_node(sample(pod_group)))])
                    .collect();
                match *positions.entry(key).or_insert(members.len()) {
                    MOST_CLASSES => return None,
                    class if class == members.len() => members.push(vec![pod_group]),
                    class => members[class].push(pod_group),
                }
            }
            Some(members)
        };
        let Some(members) = STEPS_PER_DOUBLING.into_iter().find_map(classify) else {
            return Mix::default();
        };

        let classes = members.iter().map(|pod_groups| {
            let count: usize = pod_groups.iter().map(|pod_group| unplaced[*pod_group]).sum();
            let mut total = vec![0.0; resources.len()];
            for &pod_group in pod_groups {
                for (sum, need) in total.iter_mut().zip(needs(pod_group)) {
                    *sum += need * unplaced[pod_group] as f64;
                }
            }
            PodClass {
                count: count as u32,
                needs: total.into_iter().map(|sum| sum / count as f64).collect(),
                most_per_node: if is_one_per_node(sample(pod_groups[0])) {
                    pod_groups.len() as u32
                } else {
                    u32::MAX
                },
            }
        });
        let bin_types = groups().map(|group| {
            let mut free = group.template.free();
            free.set(DEVICES, most_claims(&group.template.devices));
            BinType {
                group: group.group,
                price: self.expander.price(group.group).unwrap_or_default().as_f64(),
                free: resources.iter().map(|name| free.get(name) as f64).collect(),
                available: group.room,
                takes: members.iter().map(|pod_groups| group.takes(pod_groups[0])).collect(),
            }
        });
        let bins = bin_packing::cheapest(
            &classes.collect::<Vec<_>>(),
            &bin_types.collect::<Vec<_>>(),
            &self.limits,
        );
        Mix { bins, members }
    }

    /// Tries the mix under all of the scheduler's rules. A pod that its planned node refuses stays
    /// unplaced.
    fn add_mix(&mut self, mix: &Mix, priced: &[usize], cluster: &mut ClusterSnapshot<'a>) {
        if mix.bins.is_empty() {
            return;
        }
        let (mut packing, mut limits) = (Packing::default(), self.limits.clone());
        let mut sources: Vec<NewNodes> = self.groups.iter().map(NewNodes::of).collect();
        let similar: Vec<Vec<usize>> =
            priced.iter().map(|group| self.with_similar(*group)).collect();
        let mut queues: Vec<Vec<usize>> =
            mix.members.iter().map(|pod_groups| self.queue(pod_groups)).collect();
        let mut packed = vec![0; self.pods.len()];
        for bin in &mix.bins {
            let with_room =
                similar[bin.bin_type].iter().filter(|group| sources[**group].has_room());
            let Some(&smallest) = with_room.min_by_key(|group| sources[**group].group_size())
            else {
                continue;
            };
            let mut node: Option<Slot> = None;
            for (queue, count) in queues.iter_mut().zip(&bin.pods) {
                for pod_group in queue.drain(queue.len().saturating_sub(*count as usize)..).rev() {
                    let pod = self.placements.unplaced_of(self.pods, pod_group)[packed[pod_group]];
                    let slot = match node {
                        Some(slot) if cluster.fits(&cluster.pre_filter(pod), slot) => slot,
                        Some(_) => continue,
                        None => {
                            let Some(new) = sources[smallest].add_for(pod, &mut limits, cluster)
                            else {
                                continue;
                            };
                            packing.nodes.push(new);
                            *node.insert(new.slot)
                        }
                    };
                    cluster.place(pod, slot);
                    packing.pods.push((pod_group, slot));
                    packed[pod_group] += 1;
                }
            }
        }
        self.accept(packing, limits, cluster);
        self.placements.schedule(self.pods, cluster);
    }

    /// One entry for each unplaced pod of a class, the next one last. The pod groups take turns, so
    /// that pods which exclude each other land on different nodes.
    fn queue(&self, pod_groups: &[usize]) -> Vec<usize> {
        let turns = |&pod_group: &usize| {
            (0..self.placements.unplaced[pod_group]).map(move |turn| (turn, pod_group))
        };
        let mut queue: Vec<(usize, usize)> = pod_groups.iter().flat_map(turns).collect();
        queue.sort_unstable_by(|a, b| b.cmp(a));
        queue.into_iter().map(|(_, pod_group)| pod_group).collect()
    }
}

/// How many devices a node can give out. Where it has accelerators, only those count.
fn most_claims(pools: &[DevicePool]) -> i64 {
    let has_accelerators = pools.iter().any(|pool| is_accelerator(&pool.driver));
    let scarce = pools.iter().filter(|pool| is_accelerator(&pool.driver) == has_accelerators);
    let devices = scarce.flat_map(|pool| &pool.devices);
    devices
        .map(|device| if device.allow_multiple_allocations { i64::from(u16::MAX) } else { 1 })
        .sum()
}
