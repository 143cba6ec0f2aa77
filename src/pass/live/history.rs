//! Reads the history. It needs neither the provider nor the cluster's settings, so it works while
//! those are broken.

use std::str::FromStr;

use super::{Error, Request};
use crate::kube::api::HISTORY;
use crate::model::{Span, Timestamp};
use crate::publish::history;
use crate::report::history::{History, Subject};
use crate::runtime::clock::Clock;
use crate::settings::Settings;

const USUAL_PERIOD: Span = Span::minutes(24 * 60);

pub struct Query {
    pub subject: Subject,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// One end of a period.
#[derive(Debug, Clone, Copy)]
pub enum Moment {
    At(Timestamp),
    Ago(Span),
}

impl Moment {
    fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(span) => Timestamp::from_unix(now.unix() - span.as_seconds()),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(time) = text.parse() {
            return Ok(Self::At(time));
        }
        // Unlike a flag's duration, this one may be in days.
        let seconds =
            humantime::parse_duration(text).ok().and_then(|it| it.as_secs().try_into().ok());
        seconds.map(|seconds| Self::Ago(Span::seconds(seconds))).ok_or_else(|| {
            format!("{text:?} is neither a duration like 12h or 7d, nor a time with its zone like 2026-01-31T03:00:00Z")
        })
    }
}

pub async fn read(
    request: Request<'_>,
    settings: &Settings,
    query: &Query,
) -> Result<History, Error> {
    let context = request.start_clock(settings);
    let namespace = &settings.namespace.0;
    let archive = history::read(&request.connect(&context).await?, namespace).await?;
    // By now this is the API server's time.
    let now = context.now();
    let until = query.until.map_or(now, |until| until.resolve(now));
    let since = query.since.map_or(Moment::Ago(USUAL_PERIOD).resolve(until), |it| it.resolve(now));
    if since > until {
        return Err(Error::Usage(format!("--since ({since}) is later than --until ({until})")));
    }
    let name = format!("the ConfigMap {namespace}/{HISTORY}");
    let Some(archive) = archive else {
        let warning = format!(
            "{name} does not exist: no pass has recorded anything yet, or --namespace is not the installation's"
        );
        return Ok(History::new((since, until), None, Vec::new(), vec![warning]));
    };
    archive
        .query(&query.subject, since, until)
        .map_err(|error| Error::Failed(format!("{name} {error}")))
}
