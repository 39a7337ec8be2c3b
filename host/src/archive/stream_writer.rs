//! Hashing, compressing and writing one stream.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

use crate::stream::RawRecord;

/// Small enough to stay in the processor's cache between hashing and writing.
const BLOCK: usize = 128 << 10;
/// Large enough that handing a block to another thread costs little.
const PASSED_BLOCK: usize = 2 * BLOCK;
/// A compressed block is a zstd frame of its own, so the bytes do not depend on the number of threads.
const LARGE_BLOCK: usize = 1 << 20;
const LEVEL: i32 = 1;

thread_local! {
    static SPARE_BLOCK: Cell<Vec<u8>> = Cell::default();
    static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = RefCell::default();
}

pub struct StreamWriter {
    block: Vec<u8>,
    records: u64,
    compress: bool,
    threads: usize,
    /// `None` while it is lent to the background.
    output: Option<Output>,
    background: Option<Background>,
}

pub struct Written {
    pub digest: blake3::Hash,
    pub records: u64,
    pub bytes: u64,
}

struct Output {
    file: File,
    hasher: blake3::Hasher,
}

/// A block, and its frame if it was compressed.
type Packed = (Vec<u8>, Option<Vec<u8>>);

enum Queued {
    Ready(Packed),
    Compressing(JoinHandle<io::Result<Packed>>),
}

struct Background {
    queue: SyncSender<Queued>,
    spent: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<Output>>,
}

impl StreamWriter {
    pub fn new(file: File, compress: bool, threads: usize) -> Self {
        let output = Some(Output { file, hasher: blake3::Hasher::new() });
        Self { block: SPARE_BLOCK.take(), records: 0, compress, threads, output, background: None }
    }

    #[inline]
    pub fn push(&mut self, record: RawRecord<'_>) -> io::Result<()> {
        record.write_numbered(self.records, &mut self.block);
        self.records += 1;
        let full = match (self.compress, self.threads) {
            (true, _) => LARGE_BLOCK,
            (false, 2..) => PASSED_BLOCK,
            (false, _) => BLOCK,
        };
        if self.block.len() >= full { self.pass_block() } else { Ok(()) }
    }

    fn pass_block(&mut self) -> io::Result<()> {
        if let Some(output) = self.output.take_if(|_| self.threads > 1) {
            self.background = Some(Background::start(output, self.threads));
        }
        // Whole pages, and whole groups of BLAKE3 chunks, are the quickest to write and to hash.
        let whole = self.block.len() - self.block.len() % BLOCK;
        let Some(background) = &self.background else { return self.write_start(whole) };
        let mut next = background.spent.try_recv().unwrap_or_default();
        next.extend_from_slice(&self.block[whole..]);
        self.block.truncate(whole);
        let block = std::mem::replace(&mut self.block, next);
        let queued = if self.compress {
            Queued::Compressing(std::thread::spawn(|| compress(&block).map(|frame| (block, Some(frame)))))
        } else {
            Queued::Ready((block, None))
        };
        if background.queue.send(queued).is_err() {
            self.join_background()?;
        }
        Ok(())
    }

    fn write_start(&mut self, length: usize) -> io::Result<()> {
        let frame = self.compress.then(|| compress(&self.block[..length])).transpose()?;
        self.output.as_mut().ok_or_else(stopped)?.write(&self.block[..length], frame)?;
        self.block.drain(..length);
        Ok(())
    }

    fn join_background(&mut self) -> io::Result<()> {
        if let Some(Background { queue, thread, .. }) = self.background.take() {
            drop(queue);
            self.output = Some(thread.join().map_err(|_| stopped())??);
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Written> {
        self.join_background()?;
        if !self.block.is_empty() {
            self.write_start(self.block.len())?;
        }
        if self.block.capacity() <= 4 * LARGE_BLOCK {
            SPARE_BLOCK.set(self.block);
        }
        let Output { hasher, .. } = self.output.ok_or_else(stopped)?;
        Ok(Written { digest: hasher.finalize(), records: self.records, bytes: hasher.count() })
    }
}

impl Output {
    fn write(&mut self, block: &[u8], frame: Option<Vec<u8>>) -> io::Result<()> {
        self.hasher.update(block);
        self.file.write_all(frame.as_deref().unwrap_or(block))
    }
}

impl Background {
    fn start(mut output: Output, threads: usize) -> Self {
        let (queue, queued) = mpsc::sync_channel(threads.min(16));
        let (send_spent, spent) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            for next in queued {
                let (mut block, frame) = match next {
                    Queued::Ready(packed) => packed,
                    Queued::Compressing(thread) => thread.join().map_err(|_| stopped())??,
                };
                output.write(&block, frame)?;
                block.clear();
                _ = send_spent.send(block);
            }
            Ok(output)
        });
        Self { queue, spent, thread }
    }
}

fn compress(block: &[u8]) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| match compressor {
        Some(compressor) => compressor.compress(block),
        None => compressor.insert(zstd::bulk::Compressor::new(LEVEL)?).compress(block),
    })
}

fn stopped() -> io::Error {
    io::Error::other("the thread that writes the stream stopped")
}
