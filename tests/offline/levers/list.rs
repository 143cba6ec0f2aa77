//! What each command does to the levers that are set.

use autoscale::model::*;

use super::{lever, minimum, pause};

const WEB: &str = "MachineDeployment/fleet/web";

fn after(before: &[LeverKind], edit: LeverEdit) -> Vec<LeverKind> {
    let now = Timestamp::default();
    let mut list =
        LeverList { levers: before.iter().map(|kind| lever(kind.clone(), now)).collect() };
    list.edit(&edit, now);
    list.levers.into_iter().map(|it| it.kind).collect()
}

#[test]
fn resume_lifts_only_the_group_and_the_direction_that_it_names() {
    let before = [pause(None, Direction::Up), pause(Some(WEB), Direction::Both), minimum(WEB, 3)];
    let resume = |group: Option<&str>, direction| {
        after(&before, LeverEdit::Resume { group: group.map(str::to_owned), direction })
    };
    assert_eq!(resume(None, Direction::Both), [minimum(WEB, 3)]);
    assert_eq!(resume(Some("web"), Direction::Both), [pause(None, Direction::Up), minimum(WEB, 3)]);
    assert_eq!(resume(None, Direction::Up), [pause(Some(WEB), Direction::Down), minimum(WEB, 3)]);
    assert_eq!(resume(Some("eb"), Direction::Both), before);
}

#[test]
fn a_new_lever_replaces_one_for_the_same_thing_and_time_and_expired_ones_go() {
    let now = Timestamp::default();
    let set = |kind| LeverEdit::Set(lever(kind, now));
    assert_eq!(after(&[minimum(WEB, 14)], set(minimum(WEB, 10))), [minimum(WEB, 10)]);
    assert_eq!(after(&[pause(None, Direction::Both)], set(pause(None, Direction::Up))).len(), 2);
    let later = Lever { start: Some(now + Span::minutes(30)), ..lever(minimum(WEB, 10), now) };
    assert_eq!(after(&[minimum(WEB, 14)], LeverEdit::Set(later)).len(), 2);

    let mut list = LeverList { levers: vec![lever(minimum(WEB, 14), now)] };
    let lifted = list.edit(&LeverEdit::CancelRemoval { node: "a".into() }, now + Span::minutes(60));
    assert_eq!((lifted, list.levers), (vec![], vec![]));
}
