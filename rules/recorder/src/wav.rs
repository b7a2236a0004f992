//! Decodes a wav file to the mono 16 kHz samples that speech models require.

use std::fs::File;
use std::io::{Cursor, ErrorKind};
use std::path::Path;

use e2e_core::{Error, Result};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};
use symphonia::core::errors::Error as DecodeError;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::MediaSourceStream;
use symphonia::default::formats::WavReader;

pub const SAMPLE_RATE: usize = 16_000;
const MAX_HOURS: usize = 3;
const SOURCE_RATES: std::ops::RangeInclusive<usize> = 4_000..=768_000;
/// Recorders that write to a pipe cannot know the length, and declare about 2 or 4 GiB instead.
const UNKNOWN_LENGTHS: [std::ops::RangeInclusive<u64>; 2] =
    [0x7fff_0000..=0x8000_0000, 0xffff_0000..=0xffff_ffff];

/// `name` is the path to display in errors.
#[expect(clippy::disallowed_methods, reason = "`transcribe` adds the wav as a dependency")]
pub fn read(path: &Path, name: &str) -> Result<Vec<i16>> {
    let file =
        File::open(path).map_err(|error| Error::input(format!("cannot read {name}: {error}")))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        return Err(Error::input(format!("{name} is empty"))
            .hint("Record again, or continue without it with --no-voice."));
    }
    decode_wav(file).map_err(|reason| {
        Error::input(format!("{name} {reason}")).hint(format!(
            "If another program plays it, `ffmpeg -i \"{name}\" fixed.wav` converts it. \
             Or continue without it with --no-voice."
        ))
    })
}

fn decode_wav(file: File) -> Result<Vec<i16>, String> {
    let describe_error = |error: DecodeError| match error {
        DecodeError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => {
            "is not a wav file, or is truncated before its audio begins".to_owned()
        }
        DecodeError::Unsupported(reason) if reason.contains("riff") => {
            "is not a wav file".to_owned()
        }
        error => format!("is not a readable wav file ({error})"),
    };
    let stream = MediaSourceStream::new(Box::new(file), Default::default());
    let mut reader = WavReader::try_new(stream, Default::default()).map_err(describe_error)?;
    let track = reader.tracks().first().ok_or("contains no audio")?;
    let declared_frames = track.num_frames;
    let format =
        track.codec_params.as_ref().and_then(|params| params.audio()).ok_or("contains no audio")?;
    let rate = format.sample_rate.unwrap_or(0) as usize;
    let channels = format.channels.as_ref().map_or(1, |channels| channels.count()).max(1);
    let frame_bytes = channels as u64
        * u64::from(format.bits_per_coded_sample.or(format.bits_per_sample).unwrap_or(8))
        / 8;
    if !SOURCE_RATES.contains(&rate) {
        return Err(format!(
            "has a sample rate of {rate} Hz, outside the 4 to 768 kHz that can be read"
        ));
    }
    let mut decoder = symphonia::default::get_codecs()
        .make_audio_decoder(format, &Default::default())
        .map_err(describe_error)?;

    let mut output = Downsampler::new(rate);
    let mut interleaved = Vec::<f32>::new();
    let mut frames = 0;
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(DecodeError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(describe_error(error)),
        };
        decoder.decode(&packet).map_err(describe_error)?.copy_to_vec_interleaved(&mut interleaved);
        frames += interleaved.len() / channels;
        if frames > MAX_HOURS * 3600 * rate {
            return Err(format!("is longer than the limit of {MAX_HOURS} hours"));
        }
        output.push(
            interleaved
                .chunks_exact(channels)
                .map(|frame| frame.iter().sum::<f32>() / channels as f32),
        );
    }

    let is_known =
        |frames: &u64| !UNKNOWN_LENGTHS.iter().any(|range| range.contains(&(frames * frame_bytes)));
    let seconds = |frames: f64| frames / rate as f64;
    if let Some(declared) = declared_frames.filter(is_known)
        && seconds(declared as f64 - frames as f64) > 0.25
    {
        let (present, declared) = (seconds(frames as f64), seconds(declared as f64));
        return Err(format!(
            "is truncated: it contains {present:.1} s of the {declared:.1} s that its header declares"
        ));
    }
    if frames == 0 {
        return Err("is empty: its header declares no audio".to_owned());
    }
    Ok(output.into_samples(frames * SAMPLE_RATE / rate))
}

/// Resamples incrementally, so that only the 16 kHz output is fully in memory.
struct Downsampler {
    resampler: Option<Fft<f32>>,
    pending: Vec<f32>,
    chunk: Vec<f32>,
    output: Vec<i16>,
}

impl Downsampler {
    fn new(rate: usize) -> Self {
        let resampler = (rate != SAMPLE_RATE).then(|| {
            Fft::new(rate, SAMPLE_RATE, 1024, 1, FixedSync::Both).expect("both rates are positive")
        });
        let chunk = vec![0.0; resampler.as_ref().map_or(0, Resampler::output_frames_max)];
        Self { resampler, pending: Vec::new(), chunk, output: Vec::new() }
    }

    fn push(&mut self, samples: impl Iterator<Item = f32>) {
        let quantize = |sample: f32| (sample * 32768.0) as i16;
        let Some(resampler) = &mut self.resampler else {
            return self.output.extend(samples.map(quantize));
        };
        self.pending.extend(samples);
        let (input_len, output_len) = (resampler.input_frames_next(), self.chunk.len());
        for input in self.pending.chunks_exact(input_len) {
            let input = InterleavedSlice::new(input, 1, input_len).expect("one whole chunk");
            let mut output =
                InterleavedSlice::new_mut(&mut self.chunk, 1, output_len).expect("one whole chunk");
            let (_, written) = resampler
                .process_into_buffer(&input, &mut output, None)
                .expect("sized by the resampler");
            self.output.extend(self.chunk[..written].iter().copied().map(quantize));
        }
        self.pending.drain(..self.pending.len() / input_len * input_len);
    }

    fn into_samples(mut self, length: usize) -> Vec<i16> {
        let delay = self.resampler.as_ref().map_or(0, Resampler::output_delay);
        while self.output.len() < length + delay {
            self.push(std::iter::repeat_n(0.0, 1024));
        }
        self.output.drain(..delay);
        self.output.truncate(length);
        self.output
    }
}

pub fn build_mono_spec(sample_rate: u32) -> hound::WavSpec {
    hound::WavSpec {
        channels: 1,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    }
}

/// The bytes of a wav file that contains 16 kHz `samples`.
pub fn encode_wav(samples: &[i16]) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut writer = hound::WavWriter::new(&mut bytes, build_mono_spec(SAMPLE_RATE as u32))
        .expect("writes to memory");
    samples.iter().try_for_each(|&sample| writer.write_sample(sample)).expect("writes to memory");
    writer.finalize().expect("writes to memory");
    bytes.into_inner()
}
