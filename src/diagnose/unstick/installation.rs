//! The autoscalers themselves: our lock and CronJob, and a Cluster Autoscaler beside them.

use super::{Diagnoser, Finding, Severity, Step};
use crate::diagnose::explain::Advice;
use crate::model::{
    Alias, CLOCK_SLACK, DiagnosisCause, INSTALLATION, Installation, LockHold, Reason, Span, Target,
    Timestamp, Why,
};
use crate::settings::Settings;

/// Long enough for a few passes in a row to have been missed.
pub(super) const SILENCE: Span = Span::minutes(5);

impl Installation {
    pub(super) fn may_have_upstream(&self) -> bool {
        self.cluster_autoscaler.is_some() || self.upstream_is_unknown
    }

    /// Since when Cluster Autoscaler's status says that it is scaling the group up.
    pub(super) fn foreign_scale_up(&self, group: &str, aliases: &[Alias]) -> Option<Timestamp> {
        let is_it = |name: &str| {
            name.eq_ignore_ascii_case(group) || aliases.iter().any(|alias| alias.matches(name))
        };
        self.foreign_scale_ups.iter().filter(|(name, _)| is_it(name)).map(|(_, since)| *since).max()
    }

    /// A hold that nobody has renewed for longer than any pass runs, or that is dated in the
    /// future.
    fn dead_hold(&self, now: Timestamp, settings: &Settings) -> Option<&LockHold> {
        let longest = settings
            .timeout
            .max(settings.leader_elect_lease_duration)
            .max(Span::minutes(1))
            .doubled();
        let is_dead = |hold: &&LockHold| {
            hold.renewed > now + CLOCK_SLACK || now - hold.renewed > longest || now > hold.until
        };
        self.lock.as_ref().filter(is_dead)
    }
}

impl Diagnoser<'_> {
    fn silence(&self) -> Span {
        let runs_every_minute =
            self.installation.cron_job.as_ref().is_some_and(|cron| cron.schedule == "* * * * *");
        if runs_every_minute { SILENCE } else { self.settings.max_pass_gap }
    }

    /// Whether to leave to Cluster Autoscaler what it may be about to do.
    pub(super) fn yields_to_upstream(&self) -> bool {
        self.installation.may_have_upstream() && !self.settings.ignore_cluster_autoscaler
    }

    /// Whether a pass can be expected to take up what the last one left.
    pub(super) fn passes_run(&self) -> bool {
        let is_held = self.installation.lock.is_some()
            && self.installation.dead_hold(self.now, self.settings).is_none();
        let is_recent = self
            .snapshot
            .last_pass
            .as_ref()
            .is_some_and(|last| self.now - last.at <= self.silence());
        let is_suspended = self.installation.cron_job.as_ref().is_some_and(|cron| cron.suspended);
        is_held || (is_recent && !is_suspended)
    }

    pub(super) fn examine_installation(&self) -> Vec<Finding> {
        let critical =
            |cause: DiagnosisCause| Finding::new(Severity::Critical, Target::Cluster, cause.into());
        let (installation, namespace) = (self.installation, &self.settings.namespace.0);
        let mut findings = Vec::new();
        if let Some(hold) = installation.dead_hold(self.now, self.settings) {
            let has_lapsed = self.now > hold.until;
            let mut finding = critical(DiagnosisCause::LockHolderDead {
                hold: hold.clone(),
                namespace: namespace.clone(),
                has_lapsed,
            });
            if has_lapsed {
                finding.severity = Severity::Note;
            }
            findings.push(finding.repaired_by("free the lock", Step::FreeLock(hold.clone())));
        }
        if let Some(cron) = &installation.cron_job {
            let (namespace, name) = self.cron_job_name();
            if cron.suspended {
                let finding = critical(DiagnosisCause::CronJobSuspended {
                    namespace: namespace.into(),
                    name: name.into(),
                });
                let by_hand = self.by_hand(&[
                    "patch",
                    "cronjob",
                    name,
                    "-p",
                    r#"{"spec":{"suspend":false}}"#,
                ]);
                findings.push(if self.yields_to_upstream() {
                    let advice = Advice::new(
                        "Cluster Autoscaler has taken over; resume it only to switch",
                        by_hand.command,
                    );
                    Finding { severity: Severity::Note, ..finding }.advised(advice)
                } else {
                    finding.repaired_by("resume the CronJob", Step::ResumeCronJob).advised(by_hand)
                });
            }
            let longest = SILENCE.max(self.settings.timeout.doubled());
            for job in cron.unfinished_jobs.iter().filter(|job| self.now - job.created > longest) {
                let cause = DiagnosisCause::JobWedged {
                    namespace: namespace.into(),
                    name: job.name.clone(),
                    created: job.created,
                };
                let repair = format!("delete the Job {}", job.name);
                let finding = critical(cause).repaired_by(repair, Step::DeleteJob(job.clone()));
                findings.push(finding.advised(self.by_hand(&["delete", "job", &job.name])));
            }
        }
        if !findings.iter().any(|finding| finding.severity == Severity::Critical) {
            findings.extend(self.examine_silence());
        }
        if let Some(failure) = &installation.last_failure {
            let finding = critical(DiagnosisCause::PassFailed {
                at: failure.at,
                failure: failure.message.clone(),
            });
            let advice = Advice::new(
                "fix that cause; the next pass that succeeds clears this",
                self.shell.autoscale(&[]),
            );
            findings.push(finding.advised(advice));
        }
        let future =
            self.snapshot.last_pass.as_ref().filter(|last| last.at > self.now + CLOCK_SLACK);
        let future = future.map(|last| format!("it is dated {}", last.at));
        if let Some(fault) = installation.record_fault.clone().or(future) {
            let why = Why::new(
                Reason::StateDamaged,
                format!("the record of the last pass is damaged ({fault})"),
            );
            let finding = Finding::new(Severity::Warning, Target::Cluster, why);
            findings.push(
                finding.repaired_by("erase the record; timers start again", Step::ForgetLastPass),
            );
        }
        let gaps = installation
            .gaps
            .iter()
            .map(|gap| Why::new(Reason::IncompleteView, format!("not checked: {gap}")));
        findings.extend(gaps.map(|why| Finding::new(Severity::Note, Target::Cluster, why)));
        findings
    }

    /// For repairs that need more rights than a pass has.
    fn by_hand(&self, words: &[&str]) -> Advice {
        Advice { remedy: None, command: Some(self.kubectl(words)) }
    }

    fn on_management(&self) -> Option<(&str, &str)> {
        self.installation.cron_job.as_ref()?.on_management.as_ref()?.split_once('/')
    }

    /// Its namespace and name.
    fn cron_job_name(&self) -> (&str, &str) {
        self.on_management().unwrap_or((&self.settings.namespace.0, INSTALLATION))
    }

    /// Reaches the CronJob and its Jobs.
    fn kubectl(&self, words: &[&str]) -> String {
        let words = [&["-n", self.cron_job_name().0], words].concat();
        match self.on_management() {
            Some(_) => self.shell.management_kubectl(&words),
            None => self.shell.kubectl(&words),
        }
    }

    /// Beside a live Cluster Autoscaler, passes stand back by design. A shadow keeps its record
    /// elsewhere, and has a finding of its own.
    fn examine_silence(&self) -> Option<Finding> {
        let cron = self.installation.cron_job.as_ref();
        let is_new = cron.is_some_and(|cron| {
            self.now - cron.created <= self.silence() && cron.failed_job.is_none()
        });
        let stands_back = self.settings.shadow || self.installation.cluster_autoscaler.is_some();
        if self.passes_run() || is_new || stands_back {
            return None;
        }
        let cause = DiagnosisCause::NoRecentPass {
            last: self.snapshot.last_pass.as_ref().map(|last| last.at),
        };
        let advice = match cron.map(|cron| &cron.failed_job) {
            Some(Some(job)) => Advice::new(
                "see why the last Job failed",
                self.kubectl(&["logs", &format!("job/{job}")]),
            ),
            Some(None) => Advice::new(
                "see why no Job does its work",
                self.kubectl(&["describe", "cronjob", self.cron_job_name().1]),
            ),
            None => {
                Advice::new("install the CronJob, or run a pass by hand", self.shell.autoscale(&[]))
            }
        };
        let finding = Finding::new(Severity::Critical, Target::Cluster, cause.into());
        Some(finding.advised(advice))
    }
}
