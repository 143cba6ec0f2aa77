//! Positions of nodes and groups, typed so that one cannot be used for the other.

use typed_index_collections::TiVec;

pub type ByGroup<T> = TiVec<GroupId, T>;
pub type ByNode<T> = TiVec<NodeId, T>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(usize);

impl From<usize> for GroupId {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<GroupId> for usize {
    fn from(id: GroupId) -> Self {
        id.0
    }
}

impl From<usize> for NodeId {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<NodeId> for usize {
    fn from(id: NodeId) -> Self {
        id.0
    }
}
