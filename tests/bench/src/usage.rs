//! What a piece of work takes of a process of its own, since a peak cannot be undone. Linux only.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    /// By how much the work raised the peak.
    pub added_mib: f64,
}

fn peak_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") / 1024.0
}

/// In user space and in the kernel, which counts in hundredths of a second.
fn cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").expect("Linux");
    let ticks = stat.rsplit(')').next().expect("fields").split_whitespace().skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().expect("a number")).sum::<f64>() / 100.0
}

impl Usage {
    pub fn of(work: impl FnOnce()) -> Usage {
        let (peak, cpu, began) = (peak_mib(), cpu_seconds(), Instant::now());
        work();
        let (seconds, peak_mib) = (began.elapsed().as_secs_f64(), peak_mib());
        Usage { seconds, cpu_seconds: cpu_seconds() - cpu, peak_mib, added_mib: peak_mib - peak }
    }

    pub fn print(self) {
        println!("{} {} {} {}", self.seconds, self.cpu_seconds, self.peak_mib, self.added_mib);
    }

    /// What this program prints, given these arguments.
    pub fn apart(args: &[&str]) -> Usage {
        Usage::printed_by(&std::env::current_exe().expect("the benchmark's path"), args)
    }

    pub fn printed_by(program: &Path, args: &[&str]) -> Usage {
        let output = Command::new(program).args(args).output().expect("it starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);
        let mut numbers = text.split_whitespace().map(|number| number.parse().expect("a number"));
        let [seconds, cpu_seconds, peak_mib, added_mib] =
            std::array::from_fn(|_| numbers.next().expect("four numbers"));
        Usage { seconds, cpu_seconds, peak_mib, added_mib }
    }
}
