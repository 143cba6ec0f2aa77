//! Small generated clusters, and an exact solver for the least that their pods can cost.

use std::collections::HashMap;

/// Millicores and MiB.
pub type Size = [i64; 2];

pub struct Case {
    /// Each with its price in thousandths.
    pub groups: Vec<(Size, i64)>,
    /// Each with its count, and the groups it may run in as bits.
    pub pods: Vec<(Size, u8, u8)>,
}

impl Case {
    /// Prices follow size as a cloud's do, give or take a quarter. The last group fits every pod.
    pub fn generate(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut groups: Vec<(Size, i64)> = Vec::new();
        for left in (0..random.usize(2..=5)).rev() {
            let cores = 2 << random.i64(if left == 0 { 2..=3 } else { 0..=3 });
            let gibibytes = cores * (2 << random.i64(0..=2));
            groups.push((
                [cores * 1000, gibibytes * 1024],
                (cores * 32 + gibibytes * 4) * random.i64(75..=125) / 100,
            ));
        }
        let last = 1 << (groups.len() - 1);
        let pods = (0..random.usize(2..=4)).map(|_| {
            let size = [random.i64(2..=40) * 100, random.i64(1..=48) * 256];
            (
                size,
                random.u8(1..=8),
                if random.u8(..4) == 0 { random.u8(..) | last } else { u8::MAX },
            )
        });
        Self { pods: pods.collect(), groups }
    }

    /// The least that all pods can cost in these groups, by trying every way of filling each next
    /// node.
    pub fn exact(&self, groups: &[usize]) -> Option<i64> {
        let counts: Vec<u8> = self.pods.iter().map(|(_, count, _)| *count).collect();
        let fillings = groups.iter().flat_map(|g| {
            let (room, price) = self.groups[*g];
            self.fillings(*g, 0, room).into_iter().map(move |filling| (filling, price))
        });
        cheapest(counts, &fillings.collect::<Vec<_>>(), &mut HashMap::new())
    }

    /// By pod size from `p` on, how many go on one node. The last size always takes all that it
    /// can.
    fn fillings(&self, g: usize, p: usize, room: Size) -> Vec<Vec<u8>> {
        let Some(&([cpu, memory], count, allowed)) = self.pods.get(p) else {
            return vec![Vec::new()];
        };
        let most = (room[0] / cpu).min(room[1] / memory).min(i64::from(count * (allowed >> g & 1)));
        let fewest = if p + 1 == self.pods.len() { most } else { 0 };
        let with = |n: i64| {
            let rest = self.fillings(g, p + 1, [room[0] - n * cpu, room[1] - n * memory]);
            rest.into_iter().map(move |rest| [vec![n as u8], rest].concat())
        };
        (fewest..=most).flat_map(with).collect()
    }
}

fn cheapest(
    left: Vec<u8>,
    fillings: &[(Vec<u8>, i64)],
    known: &mut HashMap<Vec<u8>, Option<i64>>,
) -> Option<i64> {
    let Some(first) = left.iter().position(|count| *count > 0) else { return Some(0) };
    if let Some(cost) = known.get(&left) {
        return *cost;
    }
    // Some node holds the first pod that is left.
    let costs =
        fillings.iter().filter(|(filling, _)| filling[first] > 0).filter_map(|(filling, price)| {
            let rest = left
                .iter()
                .zip(filling)
                .map(|(count, taken)| count.saturating_sub(*taken))
                .collect();
            Some(price + cheapest(rest, fillings, known)?)
        });
    let cost = costs.min();
    known.insert(left, cost);
    cost
}
