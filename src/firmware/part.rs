//! A part of a model, from its operators to the command streams that it can become.

use std::path::PathBuf;

use super::setup::Setup;
use super::{Activity, Error};
use crate::diag::{Report, counted};
use crate::ir::Model;
use crate::npu::{self, Ports, Schedule};
use crate::program::Port;
use crate::rewrite::{self, Change, Optimization};
use crate::sim::{Archive, Stream};
use crate::vela::process::{self, Vela};
use crate::verify;

/// A graph without variables, compiled.
pub(crate) struct Part {
    /// Those that it had when it was cut from the user's model, constants aside.
    pub operators: usize,
    pub changes: Vec<Change>,
    pub optimizations: Vec<Optimization>,
    pub report: Report,
    /// What else was done for it, and what the user should be told, one line each.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// All that Vela printed.
    pub log: String,
    /// By name, if the options ask to keep them.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub code: Code,
}

pub(crate) enum Code {
    /// From the smallest to the fastest. The linker places their buffers.
    Own(Vec<Schedule>),
    /// Vela plans the *arena* of its stream itself, and fixes where in it the ports lie.
    Vela { archive: Archive, cycles: u64, inputs: Vec<Port>, outputs: Vec<Port> },
}

impl Part {
    pub(super) fn compile(
        source: &Model<'_>,
        ports: Ports,
        setup: &Setup<'_>,
    ) -> Result<Self, Error> {
        setup.options.progress.report(Activity::Compiling);
        let legal = rewrite::rewrite(source, &setup.rewriting()?)?;
        let computing = source.blocks().flat_map(|(_, block)| &block.ops);
        let mut part = Self {
            operators: computing.filter(|op| !op.inputs.is_empty()).count(),
            changes: legal.changes,
            optimizations: legal.optimizations,
            report: legal.report,
            notes: Vec::new(),
            warnings: Vec::new(),
            log: String::new(),
            files: Vec::new(),
            code: Code::Own(Vec::new()),
        };
        match &setup.vela {
            Some(vela) => part.run_vela(&legal.model, vela, setup)?,
            None => {
                let block = legal.model.main().ok_or_else(Error::no_graph)?;
                part.code = Code::Own(npu::compile(block, &setup.board, ports)?);
                if setup.options.keep.is_some() {
                    part.files.push(("model.tosa".into(), legal.model.to_bytes()?));
                }
            }
        }
        Ok(part)
    }

    fn run_vela(&mut self, model: &Model<'_>, vela: &Vela, setup: &Setup<'_>) -> Result<(), Error> {
        let run = vela.compile(model);
        if let Err(process::Error::Failed(failure)) = &run {
            setup.options.keep_files([("failed".into(), failure.files.clone())])?;
        }
        let process::Run { mut archive, remarks, log, files, .. } = run?;
        let unusable = |cause: &dyn std::fmt::Display| Error::VelaFailed {
            message: format!("Vela's output is unusable: {cause}"),
            log: log.clone(),
        };
        let mended = archive.mend();
        if mended.waits > 0 {
            self.notes.push(format!("added {} that Vela left out", counted(mended.waits, "wait")));
        }
        if mended.blockdeps > 0 {
            let operations = counted(mended.blockdeps, "operation");
            self.notes
                .push(format!("lowered BLOCKDEP for {operations}, where Vela's was too high"));
        }
        let slots = [&archive.inputs[..], &archive.outputs, &archive.variables];
        let [inputs, outputs, _] =
            verify::slots::place(model.main().ok_or_else(Error::no_graph)?, slots)
                .map_err(|cause| unusable(&cause))?;
        let stream = Stream::decode(&archive.payload).map_err(|cause| unusable(&cause))?;
        self.code =
            Code::Vela { cycles: stream.time(&setup.board).cycles, archive, inputs, outputs };
        self.warnings = remarks.iter().map(|remark| format!("Vela says: {remark}")).collect();
        (self.log, self.files) = (log, files);
        Ok(())
    }

    /// Its fastest schedule within `sram`, or else its smallest. `None` for a stream of Vela's.
    pub(super) fn schedule(&self, sram: u64) -> Option<&Schedule> {
        let all = self.schedules();
        all.iter().rfind(|schedule| schedule.sram <= sram).or(all.first())
    }

    pub(super) fn schedules(&self) -> &[Schedule] {
        match &self.code {
            Code::Own(schedules) => schedules,
            Code::Vela { .. } => &[],
        }
    }
}
